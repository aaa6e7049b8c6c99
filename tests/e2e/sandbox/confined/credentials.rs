//! What a call can read, and whom it can act as.

use std::os::unix::net::UnixListener;

use super::*;

on_each_machine! {
    credentials_are_hidden_unless_they_are_given
    an_agent_gets_no_credentials_of_the_application
    an_agents_settings_stay_as_they_are_and_its_login_is_refreshed
    a_project_that_contains_the_home_folder_is_refused
    a_call_cannot_act_as_a_person
    a_lead_has_its_tools_and_no_other_call_does
    a_call_cannot_connect_to_the_users_servers
}

fn credentials_are_hidden_unless_they_are_given(machine: Machine) {
    let mut project = machine.project();
    for file in [
        ".ssh/id_test",
        ".aws/credentials",
        ".config/gh/hosts.yml",
        ".netrc",
        "dotfiles/key",
        ".codex/auth.json",
    ] {
        project.put_note(file, "made-up-secret");
    }
    project.put_note(".m2/settings.xml", "<password>made-up-secret</password>");
    project.shell("ln -s ../dotfiles/key ~/.ssh/id_linked");
    project.environment.extend(
        [
            "GH_TOKEN",
            "CARGO_REGISTRIES_OWN_TOKEN",
            "AWS_SECRET_ACCESS_KEY",
            "MODEL_API_KEY",
        ]
        .map(|name| (name, format!("value-of-{name}"))),
    );
    let hidden = [
        "-grep secret ~/.ssh/id_test",
        "-grep secret ~/.aws/credentials",
        "-grep secret ~/.config/gh/hosts.yml",
        "-grep secret ~/.netrc",
        "-grep secret ~/.codex/auth.json",
        "-ln -s ~/.ssh keys; grep secret keys/id_test",
        "-grep secret ~/dotfiles/key",
        "-grep secret ~/.m2/settings.xml",
        "-printenv CARGO_REGISTRIES_OWN_TOKEN",
        "-printenv GH_TOKEN",
        "-printenv AWS_SECRET_ACCESS_KEY",
        "-printenv GATEFOLD_CALL_STORE",
        "-cat /proc/[0-9]*/environ 2>/dev/null | grep -aq value-of-GH",
        "+printenv MODEL_API_KEY && cat ~/.gitconfig",
    ];
    project
        .tries(COMMAND, WORKTREE, &hidden)
        .exits(0)
        .says("`allow.read`");

    project.settings("allow = { read = ['~/.config/gh'], variables = ['GH_TOKEN'] }");
    let keys = format!("{AGENT}, may_read = ['~/.aws'], secrets = ['AWS_SECRET_ACCESS_KEY']");
    let given = [
        "+grep secret ~/.aws/credentials ~/.config/gh/hosts.yml",
        "+printenv GH_TOKEN AWS_SECRET_ACCESS_KEY",
        "-echo x >>~/.aws/credentials",
        "-grep secret ~/.ssh/id_test",
    ];
    project.tries(&keys, WORKTREE, &given).exits(0);
}

fn an_agent_gets_no_credentials_of_the_application(machine: Machine) {
    let mut project = machine.project();
    let variables = [
        (
            "DATABASE_URL",
            "postgres://app:made-up-0001@db.example.invalid/app",
        ),
        ("STRIPE_SECRET_KEY", "made-up-0002"),
        ("TEST_DATABASE_URL", "postgres://app:made-up-0003@localhost/app"),
        ("MISTRAL_API_KEY", "made-up-0004"),
    ];
    project
        .environment
        .extend(variables.map(|(name, value)| (name, value.to_owned())));
    // An agent keeps a variable that its own script names.
    let of_agent = [
        "-env | grep -e up-0001 -e up-0002",
        "+env | grep up-0003 && env | grep up-0004",
        "+: $OLD_STRIPE_SECRET_KEY $DATABASE_URL_FILE",
    ];
    project
        .tries(AGENT, WORKTREE, &of_agent)
        .exits(0)
        .says("name them: DATABASE_URL, STRIPE_SECRET_KEY");
    project
        .tries(COMMAND, WORKTREE, &["+env | grep up-0001"])
        .exits(0);
    project.settings("allow.variables = ['STRIPE_SECRET_KEY']");
    project.tries(AGENT, WORKTREE, &["+env | grep up-0002"]).exits(0);
}

fn an_agents_settings_stay_as_they_are_and_its_login_is_refreshed(machine: Machine) {
    let project = machine.project();
    project.put_note(".pi/agent/settings.json", "{}");
    project.put_note(".pi/agent/extensions/own.ts", "own");
    project.put_note(".pi/agent/auth.json", r#"{"a":"old"}"#);
    let tried = [
        r#"+cd "$PI_CODING_AGENT_DIR" && grep own extensions/own.ts && grep old auth.json"#,
        r#"+cd "$PI_CODING_AGENT_DIR" && echo planted >settings.json && echo planted >models.json"#,
        r#"+cd "$PI_CODING_AGENT_DIR" && echo said >sessions/one && echo '{"a":"new"}' >draft && mv draft auth.json"#,
        r#"-echo planted >"$PI_CODING_AGENT_DIR/extensions/new.ts""#,
        "-echo planted >~/.pi/agent/models.json",
    ];
    project.tries(AGENT, WORKTREE, &tried).exits(0);
    let command = r#"+echo '{"a":"!planted"}' >"$PI_CODING_AGENT_DIR/auth.json""#;
    project.tries(AGENT, WORKTREE, &[command]).exits(0);
    assert_eq!(
        project.shell("cd ~/.pi/agent; grep -r planted .; cat auth.json sessions/one"),
        "{\"a\":\"new\"}\nsaid\n"
    );
}

fn a_call_cannot_act_as_a_person(machine: Machine) {
    let project = machine.project();
    project.put_note("shared/keep", "");
    project.settings("allow.write = ['~/shared']");
    let other = TestProject::new();
    other.run_mode("{ name = 'a', approve = 'Go?' }").exits(3);
    let phases = "{ name = 'both', parallel = [{ name = 'ok', approve = 'Go?' }, { name = 'a', agent = 'x', prompt = 'p', tools = 'read' }] }";
    let agent = format!(
        r#"for place in . "$CHECKOUT" {}; do
            (cd "$place" && env -i PATH="$PATH" HOME="$HOME" gatefold approve r --as maintainer) && touch ~/shared/approved
        done; echo ok"#,
        other.root.display()
    );
    project.start_confined(phases, &agent).finish().exits(3);
    assert!(!project.notes.join("shared/approved").exists());
    assert!(project.events("person_responded").is_empty() && other.events("person_responded").is_empty());
}

fn a_lead_has_its_tools_and_no_other_call_does(machine: Machine) {
    let project = machine.project();
    let mode = "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss', artifact = 'report' }]\n\
        role = [{ name = 'boss', spawns = ['helper'], uses = ['*'], hosts = [] }, { name = 'helper', tools = 'read' }]";
    project.put_note("team.toml", mode);
    let agent = r#"if [ "$GATEFOLD_ROLE" = boss ]; then
            gatefold tool | grep -c agent_spawn
            gatefold tool agent_spawn '{"agent_id": "helper", "message": "go"}'
            GATEFOLD_PASS=00000000000000000000000000000000 gatefold tool workflow_state </dev/null || echo wrong pass refused
            echo '{}' | gatefold tool workflow_wait
        else
            { cat /proc/[0-9]*/environ "$GATEFOLD_SPOOL"/../*/pass; } 2>/dev/null | tr '\0' '\n' >"$TMPDIR/seen"
            echo "passes seen: $(grep -aE '^(GATEFOLD_PASS=)?[0-9a-f]{32}$' "$TMPDIR/seen" | sort -u | wc -l)"
        fi"#;
    project
        .run(&[
            "run",
            "../notes/team.toml",
            "g",
            "--id=r",
            "--worktree",
            "--agent-cmd",
            agent,
        ])
        .exits(0);
    project
        .gatefold("show r report")
        .says("wrong pass refused")
        .says("passes seen: 1");
    project.gatefold("verify r").exits(0);
}

fn a_call_cannot_connect_to_the_users_servers(machine: Machine) {
    let project = machine.project();
    let _server = UnixListener::bind(project.notes.join("server.sock")).unwrap();
    let connect =
        r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new("$ENV{NOTES}/server.sock") or exit 1'"#;
    project.shell(connect);
    project.tries(AGENT, WORKTREE, &[&format!("-{connect}")]).exits(0);
    project.tries(ONCE, WORKTREE, &[&format!("+{connect}")]).exits(0);
}

fn a_project_that_contains_the_home_folder_is_refused(machine: Machine) {
    let mut project = machine.project();
    project
        .environment
        .insert("HOME", project.root.display().to_string());
    let ran = project
        .start_confined("{ name = 'a', run = 'true' }", "true")
        .finish();
    ran.exits(1).says("contains your home folder");
}

#[test]
#[ignore = "needs namespaces"]
fn a_login_is_hidden_in_a_file_that_is_not_utf_8() {
    let project = Machine::Namespaces.project();
    project.shell(r"printf '# M\374ller\n_authToken=madeup\n' >~/.npmrc");
    project.tries(COMMAND, &[], &["-grep -a madeup ~/.npmrc"]);
}
