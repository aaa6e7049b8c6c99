//! Messages between a lead and its tasks.

use super::{TEAM, playing};

const SEND: &str = r#"send() { use "$1" agent_message "{\"to\": \"$2\", \"message\": \"$3\"}"; }
"#;

#[test]
fn a_task_at_work_gets_a_message_once_and_its_lead_learns_whether_it_has() {
    let project = playing(&format!(
        "{SEND}{}",
        r#"boss() { case $(turn) in
            1) spawn it reader look; until_note held; send first t1 'look left'; send twice t1 'look left'
               send nobody t9 hello; send upwards lead hello; touch ~/release ;;
            *) send afterwards t1 'look left'; send late t1 'look right'; use state workflow_state ;;
        esac; echo ok; }
        reader() { [ $(turn) != 1 ] || hold; echo "turn $(turn)"; }"#
    ));
    project.run_team().exits(0);
    for (name, status) in [
        ("first", "queued"),
        ("twice", "queued"),
        ("afterwards", "delivered"),
    ] {
        assert_eq!(project.answer(name)["status"], status);
    }
    project.was_denied("nobody", "unknown_task", "t9");
    project.was_denied("upwards", "unknown_task", "lead");
    project.was_denied("late", "task_has_ended", "not delivered");
    assert_eq!(project.note("prompt-reader").matches("look left").count(), 1);
    let task = &project.answer("state")["completed_tasks"][0];
    assert_eq!(
        (&task["result_summary"], &task["messages"]["delivered"]),
        (&"turn 2\n".into(), &1.into())
    );
    project.gatefold("verify r").exits(0);
}

#[test]
fn a_message_wakes_a_waiting_lead_but_cannot_reopen_an_objection() {
    let project = playing(&format!(
        "{SEND}{}",
        r#"boss() { case $(turn) in
            1) spawn it judge look ;;
            2) for n in $(seq 17); do send plea$n t1 "pass it $n"; done; touch ~/release ;;
            *) use state workflow_state ;;
        esac; echo ok; }
        judge() { send up lead 'this looks bad'; until_note release; echo 'VERDICT: bad'; }"#
    ));
    let judge = "{ name = 'judge', prompt = 'VERDICT', uses = ['agent_message'], gate = { marker = 'VERDICT', pass = 'good', others = ['bad'] } },";
    project.put_note(
        "team.toml",
        &TEAM
            .replace(r#""deputy"], max"#, r#""deputy", "judge"], max"#)
            .replace("role = [", &format!("role = [{judge}")),
    );
    project.run_team().exits(0);
    project.was_shown("boss", &["<message from=\"t1\">\nthis looks bad"], &[]);
    project.was_denied("plea17", "too_many_messages", "t1");
    let task = &project.answer("state")["completed_tasks"][0];
    assert_eq!(
        (
            &task["status"],
            &task["messages"]["not_delivered"],
            project.calls_by("judge")
        ),
        (&"bad".into(), &16.into(), 1)
    );
}

#[test]
fn a_question_to_a_person_takes_no_messages() {
    let project = playing(&format!(
        r#"{SEND}boss() {{ use ask user_ask '{{"question": "Why?"}}'; send it t1 hurry; echo ok; }}"#
    ));
    project.run_team().exits(3);
    project.was_denied("it", "takes_no_messages", "t1");
}
