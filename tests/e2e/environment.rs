//! A run's calls get the variables that it began with.

use crate::sandbox::*;

const DEPLOY: &str = "{ name = 'ok', approve = '?' }, { name = 'deploy', run = 'env >$NOTES/env; echo ${TARGET:-production} >$NOTES/target' }";

/// The run `r`, which began with `variables` and may go on. The sandbox no longer has them.
fn approved(variables: &[(&'static str, &str)]) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let plain = sandbox.environment.clone();
    sandbox.environment.extend(variables.iter().map(|(name, value)| (*name, (*value).to_owned())));
    sandbox.run_mode(DEPLOY).exits(3);
    sandbox.environment = plain;
    sandbox.gatefold("approve r").exits(0);
    sandbox
}

#[test]
fn whoever_goes_on_with_it_and_nothing_of_them_is_in_the_log() {
    for command in ["resume r", "resume r --detach", "worker"] {
        let mut sandbox = approved(&[("TARGET", "staging\n=1")]);
        sandbox.environment.insert("LATER", "yes".into());
        let _driver = sandbox.start(&Vec::from_iter(command.split(' ')));
        eventually("it completes", || sandbox.status()["status"] == "completed");
        assert_eq!(sandbox.note("target"), "staging =1\n");
        assert!(
            !sandbox.note("env").contains("LATER")
                && !sandbox.gatefold("export r").stdout.contains("staging")
        );
    }
}

#[test]
fn a_flag_takes_the_present_ones() {
    let sandbox = approved(&[("TARGET", "staging")]);
    sandbox.gatefold("fork r --at 1 --id f").exits(0);
    sandbox.gatefold("resume r --current-env").exits(0);
    assert_eq!(sandbox.note("target"), "production\n");

    sandbox.gatefold("delete r").exits(0);
    sandbox.gatefold("resume f").exits(3).says("These differ here: TARGET.");
    sandbox.gatefold("approve f").exits(0);
    sandbox.gatefold("resume f").exits(0);
    assert_eq!(sandbox.note("target"), "staging\n");
    sandbox.gatefold("delete f").exits(0);
    assert_eq!(files_under(&sandbox.store().join("environments")).len(), 0);
}

#[test]
fn credentials_and_the_login_are_the_present_ones_and_are_never_saved() {
    let variables = |age: &str, host: &str| {
        [
            ("ANTHROPIC_API_KEY", format!("{age}-key")),
            ("GH_TOKEN", format!("{age}-token")),
            ("SSH_AUTH_SOCK", format!("/{age}-socket")),
            ("PROVIDER", format!("sk-{age}-shape")),
            ("JDBC_URL", format!("jdbc:postgresql://db/app?password={age}-word&ssl=true")),
            ("CACHE_URL", format!("redis://me:{age}-word@cache/1")),
            ("DATABASE_URL", format!("postgres://me:{age}-word@{host}/app")),
        ]
    };
    let first = variables("first", "staging");
    let mut sandbox = approved(&Vec::from_iter(first.iter().map(|(name, value)| (*name, value.as_str()))));
    sandbox.shell("! grep -rE 'first-(key|token|socket|shape|word)' .git/gatefold");
    assert_eq!(sandbox.shell("find .git/gatefold/environments -type f ! -perm 600"), "");
    sandbox.environment.extend(variables("second", "production"));
    sandbox.gatefold("resume r").exits(0);
    let seen = sandbox.note("env");
    assert_eq!(seen.matches("second-").count(), 6, "{seen}");
    assert!(seen.contains("DATABASE_URL=postgres://me@staging/app\n"), "{seen}");
}

#[test]
fn it_does_not_go_on_without_a_credential_that_it_reads() {
    let mut sandbox = Sandbox::new();
    sandbox.environment.insert("SORT_KEY", "name".into());
    sandbox.run_mode("{ name = 'ok', approve = '?' }, { name = 'sort', run = 'echo $SORT_KEY' }").exits(3);
    sandbox.environment.remove("SORT_KEY");
    sandbox.gatefold("approve r").exits(0);
    sandbox.gatefold("resume r").exits(1).says("SORT_KEY set, and a credential is never saved");
    sandbox.gatefold("resume r --current-env").exits(0);
}

#[test]
fn on_another_machine_it_does_not_go_on_without_one_that_it_reads() {
    let (sandbox, mut elsewhere) = (approved(&[("TARGET", "staging")]), Sandbox::new());
    elsewhere.put_note("r.jsonl", &sandbox.gatefold("export r").stdout);
    elsewhere.gatefold("import ../notes/r.jsonl").exits(0);
    elsewhere.gatefold("resume r").exits(1).says("began with the variable TARGET").says("--current-env");
    elsewhere.environment.insert("TARGET", "testing".into());
    elsewhere.gatefold("resume r").exits(0);
    assert_eq!(elsewhere.note("target"), "testing\n");
}

#[test]
fn a_template_in_a_command_is_refused_with_the_variable_to_use() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run_mode("{ name = 'tag', run = 'echo {{ inputs.version }} >VERSION' }");
    ran.exits(2).says("$GATEFOLD_INPUT_VERSION");
    sandbox.run_mode(r#"{ name = 'list', run = 'echo --format "{{.Names}}"' }"#).exits(0);
}
