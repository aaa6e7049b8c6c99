//! A run's calls get the variables that it began with.

use crate::test_project::*;

const DEPLOY: &str = "{ name = 'ok', approve = '?' }, { name = 'deploy', run = 'env >$NOTES/env; echo ${TARGET:-production} >$NOTES/target' }";

/// The run `r`, which began with `variables` and may go on. The project no longer has them.
fn approved(variables: &[(&'static str, &str)]) -> TestProject {
    let mut project = TestProject::new();
    let plain = project.environment.clone();
    project
        .environment
        .extend(variables.iter().map(|(name, value)| (*name, (*value).to_owned())));
    project.run_mode(DEPLOY).exits(3);
    project.environment = plain;
    project.gatefold("approve r").exits(0);
    project
}

#[test]
fn whoever_goes_on_with_it_and_nothing_of_them_is_in_the_log() {
    for command in ["resume r", "resume r --detach", "worker"] {
        let mut project = approved(&[("TARGET", "staging\n=1")]);
        project.environment.insert("LATER", "yes".into());
        let _driver = project.start(&Vec::from_iter(command.split(' ')));
        eventually("it completes", || project.status()["status"] == "completed");
        assert_eq!(project.note("target"), "staging =1\n");
        assert!(
            !project.note("env").contains("LATER")
                && !project.gatefold("export r").stdout.contains("staging")
        );
    }
}

#[test]
fn a_flag_takes_the_present_ones() {
    let project = approved(&[("TARGET", "staging")]);
    project.gatefold("fork r --at 1 --id f").exits(0);
    project.gatefold("resume r --current-env").exits(0);
    assert_eq!(project.note("target"), "production\n");

    project.gatefold("delete r").exits(0);
    project
        .gatefold("resume f")
        .exits(3)
        .says("These differ here: TARGET.");
    project.gatefold("approve f").exits(0);
    project.gatefold("resume f").exits(0);
    assert_eq!(project.note("target"), "staging\n");
    project.gatefold("delete f").exits(0);
    assert_eq!(files_under(&project.store().join("environments")).len(), 0);
}

#[test]
fn credentials_and_the_login_are_the_present_ones_and_are_never_saved() {
    let variables = |age: &str, host: &str| {
        [
            ("ANTHROPIC_API_KEY", format!("{age}-key")),
            ("GH_TOKEN", format!("{age}-token")),
            ("SSH_AUTH_SOCK", format!("/{age}-socket")),
            ("PROVIDER", format!("sk-{age}-shape")),
            (
                "JDBC_URL",
                format!("jdbc:postgresql://db/app?password={age}-word&ssl=true"),
            ),
            ("CACHE_URL", format!("redis://me:{age}-word@cache/1")),
            ("DATABASE_URL", format!("postgres://me:{age}-word@{host}/app")),
        ]
    };
    let first = variables("first", "staging");
    let mut project = approved(&Vec::from_iter(
        first.iter().map(|(name, value)| (*name, value.as_str())),
    ));
    project.shell("! grep -rE 'first-(key|token|socket|shape|word)' .git/gatefold");
    assert_eq!(
        project.shell("find .git/gatefold/environments -type f ! -perm 600"),
        ""
    );
    project.environment.extend(variables("second", "production"));
    project.gatefold("resume r").exits(0);
    let seen = project.note("env");
    assert_eq!(seen.matches("second-").count(), 6, "{seen}");
    assert!(
        seen.contains("DATABASE_URL=postgres://me@staging/app\n"),
        "{seen}"
    );
}

#[test]
fn it_does_not_go_on_without_a_credential_that_it_reads() {
    let mut project = TestProject::new();
    project.environment.insert("SORT_KEY", "name".into());
    project
        .run_mode("{ name = 'ok', approve = '?' }, { name = 'sort', run = 'echo $SORT_KEY' }")
        .exits(3);
    project.environment.remove("SORT_KEY");
    project.gatefold("approve r").exits(0);
    project
        .gatefold("resume r")
        .exits(1)
        .says("SORT_KEY set, and a credential is never saved");
    project.gatefold("resume r --current-env").exits(0);
}

#[test]
fn on_another_machine_it_does_not_go_on_without_one_that_it_reads() {
    let (project, mut elsewhere) = (approved(&[("TARGET", "staging")]), TestProject::new());
    elsewhere.put_note("r.jsonl", &project.gatefold("export r").stdout);
    elsewhere.gatefold("import ../notes/r.jsonl").exits(0);
    elsewhere
        .gatefold("resume r")
        .exits(1)
        .says("began with the variable TARGET")
        .says("--current-env");
    elsewhere.environment.insert("TARGET", "testing".into());
    elsewhere.gatefold("resume r").exits(0);
    assert_eq!(elsewhere.note("target"), "testing\n");
}

#[test]
fn a_template_in_a_command_is_refused_with_the_variable_to_use() {
    let project = TestProject::new();
    let ran = project.run_mode("{ name = 'tag', run = 'echo {{ inputs.version }} >VERSION' }");
    ran.exits(2).says("$GATEFOLD_INPUT_VERSION");
    project
        .run_mode(r#"{ name = 'list', run = 'echo --format "{{.Names}}"' }"#)
        .exits(0);
}
