//! Valid modes from arbitrary bytes. Smaller bytes make plainer phases, so that a failing mode shrinks well.

use proptest::prelude::*;

use super::Subject;

const BYTES_PER_PHASE: usize = 24;
const MOST_PHASES: usize = 7;
const GATE: &str = r#"gate.marker = "S", gate.pass = "clean", gate.others = "blocking""#;

/// Valid modes of up to seven phases, with rules that may or may not hold. Most kinds of phase occur, with caps,
/// routes, conditions, evidence, fan-outs and one level of nesting. Their gates read `S: clean` and `S: blocking`.
pub fn modes() -> impl Strategy<Value = Subject> {
    prop::collection::vec(any::<[u8; BYTES_PER_PHASE]>(), 1..=MOST_PHASES)
        .prop_map(|phases| Subject::generate(phases.as_flattened()))
}

impl Subject {
    /// The mode that these bytes encode, from the same set as [`modes`].
    pub fn generate(bytes: &[u8]) -> Self {
        let mut phases = bytes.chunks(BYTES_PER_PHASE).take(MOST_PHASES).map(Genes);
        let mut outer = vec![phases.next().unwrap_or(Genes(&[]))];
        let mut inner = Vec::new();
        for mut genes in phases {
            if genes.one_in(3) {
                inner.push(genes)
            } else {
                outer.push(genes)
            }
        }
        let outer = mode_file("outer", outer, !inner.is_empty());
        let inner = mode_file("inner", inner, false);
        let files = [("outer.toml", outer.as_str()), ("inner.toml", &inner)];
        let files = &files[..1 + usize::from(outer.contains("mode ="))];
        Self::from_texts(files).unwrap_or_else(|error| panic!("a generated mode is not valid: {error}"))
    }
}

/// The bytes that make one phase.
struct Genes<'b>(&'b [u8]);

impl Genes<'_> {
    fn below(&mut self, count: usize) -> usize {
        self.0
            .split_off_first()
            .map_or(0, |byte| usize::from(*byte) * count / 256)
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Write,
    Review,
    Build,
    Command,
    Approve,
    Ask,
    Parallel,
    Nested,
}

struct Draft<'b> {
    genes: Genes<'b>,
    name: String,
    kind: Kind,
    keys: Vec<String>,
    repeats: bool,
}

fn mode_file(name: &str, phases: Vec<Genes>, may_nest: bool) -> String {
    let mut drafts: Vec<_> = phases
        .into_iter()
        .enumerate()
        .map(|(position, genes)| Draft::new(position, genes, may_nest))
        .collect();
    // A fan-out that writes files cannot serve as evidence.
    let vouches = |draft: &Draft| !(draft.repeats && matches!(draft.kind, Kind::Build | Kind::Nested));
    let witnesses: Vec<_> = drafts
        .iter()
        .map(|draft| vouches(draft).then(|| draft.name.clone()))
        .collect();
    let mut phases = String::new();
    let mut rules = String::new();
    let count = drafts.len();
    for (position, draft) in drafts.iter_mut().enumerate() {
        draft.add_routes(position, count);
        rules.extend(
            draft
                .add_claims(&witnesses[..position])
                .map(|claim| format!("  {{ name = \"of {}\", {claim} }},\n", draft.name)),
        );
        phases += &format!("  {{ name = \"{}\", {} }},\n", draft.name, draft.keys.join(", "));
    }
    format!("format = 1\nname = \"{name}\"\nphase = [\n{phases}]\nrule = [\n{rules}]\n")
}

impl<'b> Draft<'b> {
    fn new(position: usize, mut genes: Genes<'b>, may_nest: bool) -> Self {
        use Kind::*;
        let kinds = [
            Write, Review, Review, Build, Build, Command, Approve, Ask, Parallel, Nested, Nested, Nested,
            Nested,
        ];
        let name = format!("p{position}");
        let kind = kinds[genes.below(if may_nest { kinds.len() } else { kinds.len() - 4 })];
        let reviewer = format!(r#"agent = "reviewer", tools = "read", prompt = "End with S: VALUE", {GATE}"#);
        let mut keys = vec![match kind {
            Write => format!(r#"write = "{{{{ goal }}}}", artifact = "{name}""#),
            Review => format!("{reviewer}, repairs = {}", genes.below(2)),
            Build => r#"agent = "builder", prompt = "{{ feedback }}""#.to_owned(),
            Command => r#"run = "x""#.to_owned(),
            Approve => r#"approve = "?""#.to_owned(),
            Ask => r#"ask = "?""#.to_owned(),
            Parallel => format!(
                r#"concurrency = {}, parallel = [{{ name = "{name}a", run = "x", attempts = 1 }}, {{ name = "{name}b", {reviewer}, attempts = 1, repairs = 0 }}]"#,
                1 + genes.below(2)
            ),
            Nested => r#"mode = "inner""#.to_owned(),
        }];
        let is_call = matches!(kind, Review | Build | Command);
        let once = is_call && genes.one_in(6);
        if once {
            keys.push("once = true".to_owned());
        } else if is_call {
            keys.push(format!("attempts = {}", 1 + genes.below(2)));
        }
        if kind == Review && genes.one_in(2) {
            keys.push(r#"gate.unreadable = "blocking""#.to_owned());
        }
        if genes.one_in(4) {
            keys.push(r#"when = "goal""#.to_owned());
        }
        let fan = match (kind, genes.below(10)) {
            (Review, 8) => Some("copies = 2"),
            (Review | Command, 9) => Some(r#"for_each = "[1, 2]""#),
            (Build, 8) => Some(r#"for_each = "[1, 2]", shared_tree = true"#),
            (Build | Nested, 9) => Some(r#"for_each = "[1, 2]", concurrency = 1"#),
            _ => None,
        };
        if let Some(fan) = fan {
            keys.push(fan.to_owned());
        } else if is_call && genes.one_in(8) {
            keys.push("commit = true".to_owned());
        }
        Self {
            genes,
            name,
            kind,
            keys,
            repeats: fan.is_some(),
        }
    }

    /// Adds routes. A route leads backwards only from a verdict that a cap or a person bounds, so every cycle
    /// is bounded.
    fn add_routes(&mut self, position: usize, count: usize) {
        let is_capped = self.genes.one_in(2);
        let asks = matches!(self.kind, Kind::Approve | Kind::Ask);
        if is_capped {
            self.keys
                .push(format!("max_rounds = {}", 1 + self.genes.below(3)));
        }
        let has_deadline = asks && self.genes.one_in(3);
        if has_deadline {
            self.keys.push("timeout = 60".to_owned());
        }
        let objection = match self.kind {
            Kind::Review | Kind::Parallel => Some("blocking"),
            Kind::Command => Some("fail"),
            Kind::Approve => Some("rejected"),
            Kind::Nested => Some("failed"),
            Kind::Write | Kind::Build | Kind::Ask => None,
        };
        let others = [
            Some("error"),
            is_capped.then_some("exhausted"),
            has_deadline.then_some("timeout"),
        ];
        for outcome in [objection].into_iter().chain(others).flatten() {
            let leads_back = Some(outcome) == objection && (is_capped || asks);
            let way = self.genes.below(8);
            let later = count - position - 1;
            let target = match way {
                1..=4 if leads_back => format!("p{}", way % (position + 1)),
                5 if later > 0 => format!("p{}", count - 1 - self.genes.below(later)),
                6 => "end".to_owned(),
                7 => "fail".to_owned(),
                _ => continue,
            };
            self.keys.push(format!("on.{outcome} = \"{target}\""));
        }
    }

    /// May add a `requires` on an earlier phase, and may return the keys of a rule about this phase.
    fn add_claims(&mut self, earlier: &[Option<String>]) -> Option<String> {
        let claim = self.genes.below(10);
        let witness = earlier
            .iter()
            .rev()
            .nth(self.genes.below(earlier.len()))
            .cloned()
            .flatten();
        let needed =
            witness.map(|name| format!("[\"{name}{}\"]", if self.genes.one_in(2) { "?" } else { "" }));
        if (3..=6).contains(&claim)
            && let Some(needed) = &needed
        {
            self.keys.push(format!("requires = {needed}"));
        }
        match claim {
            5..=7 => Some(format!("reach = \"{}\", only_after = {}", self.name, needed?)),
            8 => Some(format!("reach = \"end\", only_after = {}", needed?)),
            9 => Some(format!("reach = \"{}\", at_most = 2", self.name)),
            _ => None,
        }
    }
}
