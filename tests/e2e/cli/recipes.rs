//! Runs `docs/recipes.md` as it is written.

use std::path::Path;

use crate::test_project::{Finished, GATEFOLD, TestProject};

const RECIPES: &str = include_str!("../../../docs/recipes.md");

#[test]
fn every_recipe_prints_what_the_manual_shows() {
    let page = RECIPES.replace("\r\n", "\n");
    let recipes: Vec<_> = page.split("\n## ").skip(1).collect();
    assert!(!recipes.is_empty());
    for recipe in recipes {
        follow(recipe);
    }
}

fn follow(recipe: &str) {
    let mut project = TestProject::new();
    project.settings("agent = 'scripted'\nagents.scripted.command = 'sh \"$NOTES/agent.sh\"'");
    let binary_folder = Path::new(GATEFOLD).parent().unwrap().display();
    let path = format!("{binary_folder}:{}", project.environment["PATH"]);
    project.environment.insert("PATH", path);

    let mut commands = 0;
    for block in recipe.split("```").skip(1).step_by(2) {
        if let Some(file) = ["toml\n# ", "markdown\n# "]
            .iter()
            .find_map(|start| block.strip_prefix(start))
        {
            let (name, text) = file.split_once('\n').unwrap();
            project.write(name, text);
            continue;
        }
        for command_and_output in block.strip_prefix("console").unwrap().split("\n$ ").skip(1) {
            run(&project, command_and_output);
            commands += 1;
        }
    }
    assert!(commands > 0, "no command in: {recipe}");
}

fn run(project: &TestProject, command_and_output: &str) {
    let mut lines = command_and_output.lines();
    let command = lines.next().unwrap();
    let output = project.program("sh").args(["-c", command]).output().unwrap();
    let status = if command.ends_with("# waits") { 3 } else { 0 };
    lines.fold(Finished::from(output).exits(status), Finished::says);
}
