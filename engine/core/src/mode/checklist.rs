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
    check_nothing_hidden(&text)?;
    let prose = prose_of(&text);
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
    let places = Vec::from_iter(
        entries
            .iter()
            .map(|entry| goal_of(&text, entry.place.clone(), has_boxes)),
    );
    let goals = Vec::from_iter(places.iter().map(|place| &text[place.clone()]));
    let mut uses = BTreeMap::<_, usize>::new();
    for label in goals.iter().filter_map(|goal| label_of(goal)) {
        *uses.entry(label.to_lowercase()).or_default() += 1;
    }
    let id_of = |(position, goal): (usize, &&str)| {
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
        let (goal, named) = split_dependencies(goal, &prose[places[index].clone()], |word| {
            known.contains_key(&word.to_lowercase())
        });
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

/// Refuses a list in which Markdown would swallow tasks that were not meant as code or as a comment.
fn check_nothing_hidden(text: &str) -> Result<(), String> {
    let has_boxes = text.contains(" [ ] ");
    let is_task = |line: &str| {
        let (bullet, rest) = line.trim_start().split_once(' ').unwrap_or_default();
        let is_bullet =
            ["-", "*", "+", ".", ")"].contains(&bullet.trim_start_matches(|c: char| c.is_ascii_digit()));
        is_bullet && (!has_boxes || rest.starts_with("[ ] "))
    };
    let mut depth = 0;
    for (event, place) in Parser::new(text).into_offset_iter() {
        let block = text[place.clone()].trim();
        let problem = match event {
            Event::Start(Tag::Item | Tag::BlockQuote(_)) => {
                depth += 1;
                continue;
            }
            Event::End(TagEnd::Item | TagEnd::BlockQuote(_)) => {
                depth -= 1;
                continue;
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if depth == 0 && !is_closed(block) => {
                "begins a block of code that never ends; close it, and indent all of a task's code"
            }
            Event::Start(Tag::HtmlBlock) if block.starts_with("<!--") && !block.contains("-->") => {
                "begins a comment that never ends; close it with `-->`"
            }
            Event::Start(Tag::HtmlBlock) if !block.starts_with("<!--") && block.lines().any(is_task) => {
                "begins HTML that hides the tasks below it; put an empty line after the tag"
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
                if depth == 0 && has_boxes && is_task(block) =>
            {
                "is indented so far that its task counts as code; indent it less"
            }
            _ => continue,
        };
        return Err(format!(
            "line {} {problem}",
            text[..place.start].matches('\n').count() + 1
        ));
    }
    Ok(())
}

fn is_closed(fenced: &str) -> bool {
    let last = fenced.rsplit_once('\n').map_or("", |(_, last)| last.trim());
    last.len() >= 3
        && fenced.starts_with(&last[..last.floor_char_boundary(3)])
        && last.trim_matches(['`', '~']).is_empty()
}

/// The text in lower case, with its code blanked out. Each byte keeps its position.
fn prose_of(text: &str) -> String {
    let mut prose = text.to_ascii_lowercase();
    for (event, place) in Parser::new(text).into_offset_iter() {
        if matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
        ) {
            prose.replace_range(place.clone(), &" ".repeat(place.len()));
        }
    }
    prose
}

/// Leaves code as it is. A fence ends with its item, so it is looked for once all boxes are mended.
fn with_plain_boxes(text: &str) -> String {
    let mended = String::from_iter(text.lines().map(|line| with_plain_box(line) + "\n"));
    let events = Parser::new(&mended).into_offset_iter();
    let mut code = events
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))))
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
    let unnumbered = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let after_bullet = match rest.len() - unnumbered.len() {
        0 => rest.strip_prefix(['-', '*', '+']),
        _ => unnumbered.strip_prefix(['.', ')']),
    };
    let boxed = after_bullet.unwrap_or(rest).trim_start().strip_prefix('[');
    let Some((mark, goal)) = boxed.and_then(|inside| inside.split_once(']')) else {
        return line.to_owned();
    };
    let mark = match mark.trim() {
        // A link, or code such as `[]string`.
        _ if goal.starts_with('(')
            || (after_bullet.is_none() && mark.is_empty() && !goal.starts_with(' ')) =>
        {
            return line.to_owned();
        }
        "" if !is_struck_out(goal.trim()) => ' ',
        "" | "x" | "X" => 'x',
        _ => return line.to_owned(),
    };
    let bullet = match after_bullet {
        Some(after) if unnumbered != rest => &rest[..rest.len() - after.len()],
        _ => "-",
    };
    format!(
        "{}{bullet} [{mark}] {}",
        &line[..line.len() - rest.len()],
        goal.trim_start()
    )
}

/// Whether all of the goal is, with or without its label.
fn is_struck_out(goal: &str) -> bool {
    let unlabelled = label_of(goal).and_then(|_| goal.split_once(char::is_whitespace));
    let inside = unlabelled
        .map_or(goal, |(_, rest)| rest.trim_start())
        .strip_prefix("~~");
    inside.is_some_and(|rest| rest.find("~~").is_some_and(|end| end + 2 == rest.len()))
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

/// The place of the item without its bullet and its box.
fn goal_of(text: &str, place: Range<usize>, has_box: bool) -> Range<usize> {
    let item = text[place.clone()].trim_end();
    let rest = if has_box {
        item.split_once(']')
    } else {
        item.trim_start().split_once(char::is_whitespace)
    };
    let end = place.start + item.len();
    end - rest.unwrap_or_default().1.trim_start().len()..end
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

/// Takes `(after a, b)` and `after: a` out of a goal, and returns the ids that they name. `prose` is [`prose_of`] the goal.
fn split_dependencies(goal: &str, prose: &str, is_known: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    let mut starts = Vec::from_iter(WAITS_FOR.iter().flat_map(|words| prose.match_indices(words)));
    starts.sort_unstable();
    let (mut kept, mut named, mut done) = (String::new(), Vec::new(), 0);
    let first_before = prose.find("before:");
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
        // As in "before: 3, after: 1".
        let compares = first_before.is_some_and(|first| first < start) && !begins_line;
        let is_labelled = rest.starts_with(':') && !before.ends_with(char::is_alphanumeric) && !compares;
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
        let boxed = with_plain_box(text.trim_start());
        let text = boxed
            .split_once(" [ ] ")
            .filter(|(bullet, _)| !bullet.contains(|c: char| c.is_alphabetic() || c.is_whitespace()));
        let text = text.map_or(boxed.as_str(), |(_, goal)| goal);
        let (goal, after) = split_dependencies(text, &prose_of(text), &is_known);
        let id = label_of(text)
            .filter(|label| !is_known(label))
            .unwrap_or_default()
            .to_owned();
        Self { id, goal, after }
    }
}
