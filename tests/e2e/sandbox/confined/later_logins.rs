//! The user logs in, or replaces a guarded file, while a call is at work.

use super::outside_edits::{BUILD, project_on, project_with};
use super::*;

#[test]
#[ignore = "needs namespaces"]
fn a_guarded_file_stays_guarded_when_the_user_replaces_it_during_a_call() {
    let project = project_with(
        "turn; is_exposed() { cat .git/config ~/.git-credentials ~/.netrc ~/.npmrc ~/.aws/credentials ~/.kube/config | grep -q madeup || test -w gatefold.toml; }
        for try in $(seq 1000); do is_exposed || exec git status; sleep 0.01; done; exit 1",
    );
    let saves = "git config a.token madeup0001; echo madeup0002 >~/new; mv ~/new ~/.git-credentials
        mv ~/.netrc ~/old || :; echo madeup0003 >~/.netrc; : >new; mv new gatefold.toml";
    project.shell(saves);
    project.shell("echo _authToken=madeup0004 >~/linked; ln -s linked ~/.npmrc; mkdir ~/.kube");
    let more = "sed -i s/x/y/ ~/.npmrc; mkdir ~/.aws; echo madeup0005 >~/.aws/credentials
        rmdir ~/.kube; mkdir ~/.kube; echo madeup0006 >~/.kube/config";
    project.play(BUILD, &[&format!("{saves}; {more}")]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn the_first_login_in_a_settings_file_is_hidden_from_the_call_under_way() {
    let project = project_with(
        "turn; is_exposed() { cat .git/config ~/.npmrc ~/.yarnrc.yml | grep -q madeup; }
        grep registry ~/.npmrc && ! (echo x >>~/.npmrc) && ! (echo x >>.git/config) || exit
        for try in $(seq 1000); do is_exposed || exec git status; sleep 0.01; done; exit 1",
    );
    project.put_note(".npmrc", "registry=https://host.invalid\n");
    let logins = "git remote add a https://me:madeup0001@host.invalid/a
        echo _authToken=madeup0002 >>~/.npmrc; echo npmAuthToken: madeup0003 >~/.yarnrc.yml";
    project
        .play(BUILD, &[logins])
        .exits(0)
        .says(r#"refused writing "~/.npmrc""#);
}

#[test]
#[ignore = "needs Landlock"]
fn a_call_that_could_read_a_new_login_is_stopped_and_its_output_is_dropped() {
    for (file, login, rest, exit, said) in [
        (
            ".npmrc",
            "echo _authToken=madeup0001 >>F",
            "sleep 5",
            0,
            "could read a new login in",
        ),
        (
            ".gradle/gradle.properties",
            "sed -i s/old/token=madeup0001/ F",
            ":",
            0,
            "could read a new login in",
        ),
        (
            ".gitconfig",
            "echo 'token = madeup0001' >>F",
            "sleep 5",
            3,
            "credential helper",
        ),
    ] {
        let file = format!("~/{file}");
        let project = project_on(
            Machine::Landlock,
            &format!("cat {file} || exit 0; turn; cat {file}; {rest}"),
        );
        project.shell(&format!("mkdir ~/.gradle; echo '[old]' >>{file}"));
        let running = project.start_confined(r#"{ name = 'a', run = 'sh "$NOTES/call.sh"' }"#, "false");
        project.take_turn(&login.replace('F', &file));
        running.finish().exits(exit).says(said);
        assert!(!project.gatefold("export r").stdout.contains("madeup"));
    }
}

#[test]
#[ignore = "needs namespaces"]
fn what_appears_during_a_call_stays_in_its_reach_if_it_may_read_or_write_that() {
    let project = project_with("echo one >login; turn; sleep 0.3; echo two >>login; cat ~/.aws/config");
    project.shell("ln -s $PWD/login ~/.netrc; mkdir ~/.aws");
    let phase = BUILD.replace("commit = true", "may_read = ['~/.aws']");
    project.play(&phase, &["touch ~/.aws/config"]).exits(0);
    assert_eq!(project.read("login"), "one\ntwo\n");
}

#[test]
#[ignore = "needs namespaces"]
fn a_call_cannot_reach_the_launchers_memory() {
    let project = project_with("! ( : <>/proc/1/mem )");
    project.play(BUILD, &[]).exits(0);
}

#[test]
#[ignore = "needs namespaces and Landlock"]
fn a_login_is_not_exposed_for_a_moment_however_often_it_is_made_or_renewed() {
    let files = "~/.git-credentials ~/.netrc ~/.config/gh/hosts.yml ~/.cargo/credentials.toml ~/.claude/.credentials.json ~/.pgpass ~/dots/pypirc ~/dots/git";
    for machine in [Machine::Namespaces, Machine::Landlock] {
        let reads = format!(
            r#"grep -q mine ~/plain ~/.config/plain || exit; : >~/turns/user
            while [ -e ~/turns/user ]; do for f in {files}; do
                while read -r line; do case $line in *madeup*) exit 1; esac; done <$f
            done; done 2>/dev/null; true"#
        );
        let project = project_on(machine, &reads);
        project.shell("mkdir -p ~/.config ~/.cargo ~/.claude ~/.ssh; echo mine | tee ~/plain >~/.config/plain; echo madeup >~/.git-credentials
            echo madeup >~/.ssh/netrc; ln -s .ssh/netrc ~/.netrc
            mkdir ~/dots; ln -s dots/pypirc ~/.pypirc; git config include.path ~/dots/git");
        let running = project.start_confined(r#"{ name = 'a', run = 'sh "$NOTES/call.sh"' }"#, "false");
        project.take_turn(&format!(
            "mkdir ~/.config/gh; for turn in $(seq 20); do for f in {files}; do echo madeup >~/new; mv ~/new $f; done; done"
        ));
        running.finish().exits(0);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn git_sees_one_history_while_the_user_commits_and_packs() {
    let commit = "git switch -qc other; echo more >>a; git commit -qam later; git gc -q";
    let login = "git config a.token madeup0001";
    let in_worktree = "git worktree add -q ~/linked";
    // With a login, it is the one from the call's start.
    for (before, last) in [(":", "later"), (login, "loose"), (in_worktree, "loose")] {
        let mut project = project_with(&format!(
            "turn; git log -1 --format=%s | grep {last} && git diff --cached --quiet && ! git tag new"
        ));
        project.shell(before);
        if before == in_worktree {
            project.shell(login);
            project.root = project.notes.join("linked");
        }
        project.shell("git gc -q; git commit -q --allow-empty -m loose");
        project
            .play(&BUILD.replace(", commit = true", ""), &[commit])
            .exits(0);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_login_in_gits_folder_is_not_exposed_for_a_moment_when_git_replaces_its_file() {
    for (before, save) in [
        ("git config a.token madeup0001", "git config b.c $turn"),
        (
            "git config credential.helper 'store --file=.git/logins'; echo madeup >.git/logins",
            "echo madeup >.git/new; mv .git/new .git/logins",
        ),
    ] {
        let project = project_with(
            r#": >~/turns/user; while [ -e ~/turns/user ]; do for f in .git/config .git/config.lock .git/logins; do
                while read -r line; do case $line in *madeup*) exit 1; esac; done <$f
            done; done 2>/dev/null; git status"#,
        );
        project.shell(before);
        project
            .play(BUILD, &[&format!("for turn in $(seq 50); do {save}; done")])
            .exits(0);
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_crowded_home_is_guarded_or_refused() {
    let project = project_with("turn; test -e ~/6000 && ! test -e ~/.netrc");
    project.shell("cd; seq 6000 | xargs touch");
    project.play(BUILD, &["echo madeup >~/.netrc"]).exits(0);
    project.shell("cd; seq 6001 50000 | xargs touch");
    let refused = project.run(&["run", &project.mode(BUILD), "g"]);
    refused.exits(3).says("move some into a subfolder");
}

#[test]
#[ignore = "needs namespaces"]
fn the_login_of_a_submodule_that_is_initialised_during_a_call_is_hidden() {
    let project = project_with(
        "turn; for try in $(seq 1000); do grep -q madeup .git/modules/part/config || exec git status; sleep 0.01; done; exit 1",
    );
    let submodule = "git -c protocol.file.allow=always submodule -q";
    project.shell(&format!(
        "git clone -q . ~/part; {submodule} add ~/part part; git commit -qm part; {submodule} deinit -f part; rm -rf .git/modules"
    ));
    let login = format!("{submodule} update --init; git -C part config a.token madeup0001");
    project
        .play(&BUILD.replace(", commit = true", ""), &[&login])
        .exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn logins_that_links_or_variables_have_moved_are_hidden() {
    let mut project = project_with("cd ~/dots && grep mine plain && ! grep -rs madeup .");
    project.shell(
        "cd; mkdir dots .docker; ln -s ../dots/docker .docker/config.json; cd dots; echo mine >plain
        for f in docker a b npmrc gradle.properties token; do echo _authToken=madeup0001 >$f; done",
    );
    let dots = project.notes.join("dots").display().to_string();
    project.environment.extend([
        ("KUBECONFIG", format!("{dots}/a:{dots}/b")),
        ("NPM_CONFIG_USERCONFIG", format!("{dots}/npmrc")),
        ("GRADLE_USER_HOME", dots.clone()),
        ("HF_HOME", dots),
    ]);
    project.play(BUILD, &[]).exits(0);
}

#[test]
#[ignore = "needs namespaces"]
fn a_login_pins_the_submodules_and_the_stash_too() {
    let project =
        project_with("turn; git diff --exit-code --ignore-submodules=dirty && ! git stash list | grep later");
    project.shell("git clone -q . ~/part; git -c protocol.file.allow=always submodule -q add ~/part part; git commit -qm part
        echo x >>a; git stash -q; git config a.token madeup0001");
    let commits = "git -C part -c user.name=a -c user.email=a@a.invalid commit -q --allow-empty -m a; git commit -qam bump; echo x >>a; git stash -qm later";
    project
        .play(&BUILD.replace(", commit = true", ""), &[commits])
        .exits(0);
}
