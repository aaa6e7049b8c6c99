//! Reading tasks from a Markdown checklist.

use std::collections::BTreeMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::task_list::TaskSpec;

const WAITS_FOR: [&str; 3] = ["after", "depends on", "blocked by"];

/// An item of a Markdown list.
struct Entry {
    place: Range<usize>,
    is_outermost: bool,
    /// None if it has no box.
    is_ticked: Option<bool>,
}

/// The tasks are the outermost items with an empty box. A list without any box has a task for each outermost item.
pub(super) fn read(text: &str) -> Result<Vec<TaskSpec>, String> {
    let text = with_plain_boxes(text);
    let mut entries = entries(&text);
    let has_boxes = entries.iter().any(|entry| entry.is_ticked.is_some());
    let mut open_until = 0;
    entries.retain(|entry| {
        let is_task = entry.place.start >= open_until
            && if has_boxes {
                entry.is_ticked.is_some()
            } else {
                entry.is_outermost
            };
        if is_task && entry.is_ticked != Some(true) {
            open_until = entry.place.end;
        }
        is_task
    });
    let goals = Vec::from_iter(
        entries
            .iter()
            .map(|entry| goal_of(&text[entry.place.clone()], has_boxes)),
    );
    let mut uses = BTreeMap::<_, usize>::new();
    for label in goals.iter().filter_map(|goal| label_of(goal)) {
        *uses.entry(label.to_lowercase()).or_default() += 1;
    }
    let id_of = |(position, goal): (usize, &String)| {
        label_of(goal)
            .filter(|label| uses[&label.to_lowercase()] == 1)
            .map_or(position.to_string(), str::to_owned)
    };
    let ids = Vec::from_iter((1..).zip(&goals).map(id_of));
    let by_number = (0..ids.len()).map(|index| ((index + 1).to_string(), index));
    let known = BTreeMap::from_iter(by_number.chain(ids.iter().map(|id| id.to_lowercase()).zip(0..)));

    let mut tasks = Vec::new();
    for (index, goal) in goals
        .iter()
        .enumerate()
        .filter(|(index, _)| entries[*index].is_ticked != Some(true))
    {
        let (goal, named) = split_dependencies(goal, |word| known.contains_key(&word.to_lowercase()));
        let resolve = |word: String| match known.get(&word.to_lowercase()) {
            Some(needed) => (entries[*needed].is_ticked != Some(true)).then(|| ids[*needed].clone()),
            None => Some(word),
        };
        tasks.push(TaskSpec {
            id: ids[index].clone(),
            goal,
            after: named.into_iter().filter_map(resolve).collect(),
        });
    }
    match (entries.is_empty(), tasks.is_empty()) {
        (true, _) => {
            Err("there is no task in it; write a line such as `- [ ] Fix the login` for each".into())
        }
        (_, true) => Err("every task in it is ticked off".into()),
        _ => Ok(tasks),
    }
}

/// Leaves fenced code as it is. A fence ends with its item, so it is looked for once all boxes are mended.
fn with_plain_boxes(text: &str) -> String {
    let mended = String::from_iter(text.lines().map(|line| with_plain_box(line) + "\n"));
    let events = Parser::new(&mended).into_offset_iter();
    let is_fenced = |event: &Event| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))));
    let mut code = events
        .filter(|(event, _)| is_fenced(event))
        .map(|(_, place)| place)
        .peekable();
    let (mut kept, mut start) = (String::new(), 0);
    for (written, line) in text.lines().zip(mended.split_terminator('\n')) {
        let first_word = start + line.len() - line.trim_start().len();
        while code.next_if(|place| place.end <= first_word).is_some() {}
        let is_code = code.peek().is_some_and(|place| place.contains(&first_word));
        kept += if is_code { written } else { line };
        kept.push('\n');
        start += line.len() + 1;
    }
    kept
}

/// Mends `-[ ]`, `- []` and a box without a bullet, which Markdown would take for the rest of the task above. A task
/// that is struck out counts as ticked.
fn with_plain_box(line: &str) -> String {
    let rest = line.trim_start();
    let boxed = rest.strip_prefix(['-', '*', '+']).unwrap_or(rest).trim_start();
    let found = boxed
        .strip_prefix('[')
        .and_then(|inside| inside.split_once(']'))
        .and_then(|(mark, goal)| {
            let is_struck_out = goal
                .trim()
                .strip_prefix("~~")
                .is_some_and(|rest| rest.find("~~").is_some_and(|end| end + 2 == rest.len()));
            match mark.trim() {
                _ if goal.starts_with('(') => None,
                "" if !is_struck_out => Some((' ', goal)),
                "" | "x" | "X" => Some(('x', goal)),
                _ => None,
            }
        });
    match found {
        Some((mark, goal)) => format!(
            "{}- [{mark}] {}",
            &line[..line.len() - rest.len()],
            goal.trim_start()
        ),
        None => line.to_owned(),
    }
}

fn entries(text: &str) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut depth = 0;
    for (event, place) in Parser::new_ext(text, Options::ENABLE_TASKLISTS).into_offset_iter() {
        match (event, entries.last_mut()) {
            (Event::Start(Tag::Item), _) => {
                entries.push(Entry {
                    place,
                    is_outermost: depth == 0,
                    is_ticked: None,
                });
                depth += 1;
            }
            (Event::End(TagEnd::Item), _) => depth -= 1,
            (Event::TaskListMarker(is_ticked), Some(entry)) => entry.is_ticked = Some(is_ticked),
            _ => {}
        }
    }
    entries
}

/// The item without its bullet and its box.
fn goal_of(item: &str, has_box: bool) -> String {
    let item = item.trim();
    let rest = if has_box {
        item.split_once(']')
    } else {
        item.split_once(char::is_whitespace)
    };
    rest.unwrap_or_default().1.trim().to_owned()
}

/// The word before a colon at the start, as in `login: fix it` or `**login**: fix it`.
fn label_of(goal: &str) -> Option<&str> {
    let (word, _) = goal.split_once(char::is_whitespace)?;
    let label = word
        .trim_matches(['*', '`'])
        .strip_suffix(':')?
        .trim_matches(['*', '`']);
    super::task_list::check_id(label).is_ok().then_some(label)
}

/// Takes `(after a, b)` and `after: a` out of a goal, and returns the ids that they name.
fn split_dependencies(goal: &str, is_known: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    let lower = goal.to_ascii_lowercase();
    let mut starts = Vec::from_iter(WAITS_FOR.iter().flat_map(|words| lower.match_indices(words)));
    starts.sort_unstable();
    let (mut kept, mut named, mut done) = (String::new(), Vec::new(), 0);
    let (mut in_brackets, mut read) = (false, 0);
    for (start, words) in starts {
        let (before, rest) = (&goal[..start], &goal[start + words.len()..]);
        if let Some(bracket) = goal[read..start].rmatches(['(', '[', ')', ']']).next() {
            in_brackets = ["(", "["].contains(&bracket);
        }
        read = start;
        let is_bracketed =
            in_brackets && before.trim_end().ends_with(['(', '[', ',', ';']) && rest.starts_with([' ', ':']);
        let begins_line = before.trim_end_matches([' ', '\t', '-', '*']).ends_with('\n');
        let is_labelled = rest.starts_with(':') && !before.ends_with(char::is_alphanumeric);
        if start < done || !(is_bracketed || is_labelled || (begins_line && rest.starts_with(' '))) {
            continue;
        }
        let length = rest.find([')', ']', ';', '\n']).unwrap_or(rest.len());
        let ids = rest[..length]
            .split([' ', ',', ':', '&'])
            .map(|word| word.trim_matches(['`', '*', '.']));
        let ids = Vec::from_iter(ids.filter(|word| !["", "and"].contains(word)).map(|word| {
            if is_known(word) {
                word
            } else {
                word.trim_start_matches('#')
            }
        }));
        // Several words of which none is an id are prose, as in "(after the release)".
        let is_list = if is_bracketed || is_labelled {
            ids.len() == 1 || ids.iter().any(|id| is_known(id))
        } else {
            ids.iter().all(|id| is_known(id))
        };
        if is_list {
            named.extend(ids.into_iter().map(str::to_owned));
            // It shares its brackets with other words, which must stay whole.
            if is_bracketed && (!before.ends_with(['(', '[']) || rest[length..].starts_with(';')) {
                continue;
            }
            kept += goal[done..start]
                .trim_end_matches(['(', '['])
                .trim_end_matches([' ', '-', '*', ',']);
            done = start + words.len() + length + usize::from(rest[length..].starts_with([')', ']']));
        }
    }
    ((kept + &goal[done..]).trim().to_owned(), named)
}

impl TaskSpec {
    /// Reads one task's text as a checklist would. The id is empty unless the text begins with a label.
    pub fn from_text(text: &str, is_known: impl Fn(&str) -> bool) -> Self {
        let (goal, after) = split_dependencies(text, &is_known);
        let id = label_of(text)
            .filter(|label| !is_known(label))
            .unwrap_or_default()
            .to_owned();
        Self { id, goal, after }
    }
}
