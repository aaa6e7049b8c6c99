//! Templates and conditions, in the Jinja language.

pub(crate) mod comparisons;
mod depth;
pub(crate) mod inputs;
pub(crate) mod names;

use std::collections::BTreeSet;
use std::io;

use depth::check_depth;
pub(crate) use inputs::inputs_context;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior, Value};
pub(crate) use names::Names;

use crate::{Inputs, Limit, Limits, Problem};

/// The most instructions that one rendering may execute, so that a runaway loop cannot hang the run.
const FUEL: u64 = 20_000_000;

/// A checked template of a [`Workflow`](crate::Workflow).
#[derive(Debug)]
pub struct Template {
    key: String,
    /// The dotted names that the template uses.
    reads: BTreeSet<String>,
}

impl Template {
    pub(crate) fn reads(&self) -> impl Iterator<Item = &str> {
        self.reads.iter().map(String::as_str)
    }

    pub(crate) fn reads_name(&self, top: &str) -> bool {
        self.reads().any(|name| name.split('.').next() == Some(top))
    }

    /// Whether the template reads nothing but these inputs.
    pub(crate) fn reads_only(&self, inputs: &Inputs) -> bool {
        self.reads.iter().all(|name| {
            name.strip_prefix("inputs.")
                .is_some_and(|name| inputs.contains_key(name))
        })
    }
}

#[derive(Debug)]
pub(crate) struct Templates {
    environment: Environment<'static>,
    count: usize,
}

impl Templates {
    pub(crate) fn new() -> Self {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).build();
        environment.set_syntax(syntax.expect("the default delimiters are valid"));
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        // Names are checked when the mode is loaded. What can still be missing is a field of an agent's JSON.
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_fuel(Some(FUEL));
        environment.add_filter("tasks", tasks);
        Self {
            environment,
            count: 0,
        }
    }

    pub(crate) fn add(&mut self, source: &str, names: &Names) -> Result<Template, Problem> {
        check_depth(source)?;
        self.count += 1;
        let key = self.count.to_string();
        self.environment
            .add_template_owned(key.clone(), source.to_owned())
            .map_err(problem)?;
        let reads = names.check(&self.environment, source)?;
        // Filters and tests are looked up only when they run, so a trial run is the way to find a wrong one.
        for sample in names.samples() {
            let trial = self
                .environment
                .get_template(&key)
                .and_then(|template| template.render_captured_to(sample.clone(), io::sink()).map(drop));
            if let Err(error) = trial
                && matches!(
                    error.kind(),
                    ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownMethod
                )
            {
                return Err(problem(error));
            }
        }
        Ok(Template { key, reads })
    }

    /// Adds a condition, as a template that renders non-empty text if the expression is true.
    pub(crate) fn add_condition(&mut self, expression: &str, names: &Names) -> Result<Template, Problem> {
        self.add_expression(
            expression,
            format!("{{% if {expression} %}}1{{% endif %}}"),
            names,
        )
    }

    /// A template that renders the expression's value as JSON.
    pub(crate) fn add_value(&mut self, expression: &str, names: &Names) -> Result<Template, Problem> {
        self.add_expression(expression, format!("{{{{ ({expression}) | tojson }}}}"), names)
    }

    fn add_expression(
        &mut self,
        expression: &str,
        source: String,
        names: &Names,
    ) -> Result<Template, Problem> {
        check_depth(&source)?;
        if let Err(error) = Environment::new().compile_expression(expression) {
            let help = "write an expression without braces, such as `inputs.strict and round > 1`";
            return Err(Problem {
                help: help.to_owned(),
                ..problem(error)
            });
        }
        self.add(&source, names)
    }

    pub(crate) fn render(
        &self,
        template: &Template,
        context: &Value,
        limits: &Limits,
    ) -> Result<String, String> {
        let mut output = Bounded {
            bytes: Vec::new(),
            most: limits.get(Limit::Text),
        };
        let template = self
            .environment
            .get_template(&template.key)
            .map_err(|error| describe(&error))?;
        match template.render_captured_to(context.clone(), &mut output) {
            Ok(_) => String::from_utf8(output.bytes).map_err(|error| error.to_string()),
            Err(error) if error.kind() == ErrorKind::WriteFailure => {
                Err(limits.exceeded(Limit::Text, "the rendered text").to_string())
            }
            Err(error) => Err(format!(
                "{} (line {})",
                describe(&error),
                error.line().unwrap_or(1)
            )),
        }
    }
}

/// The filter that reads a checklist.
fn tasks(text: &str) -> Result<Value, minijinja::Error> {
    let read = crate::mode::task_list::read(text).and_then(|tasks| {
        if tasks.is_empty() {
            Err("there is no task".into())
        } else {
            Ok(tasks)
        }
    });
    read.map(|tasks| minijinja::value::Serde(tasks).into())
        .map_err(|problem| minijinja::Error::new(ErrorKind::InvalidOperation, problem))
}

fn describe(error: &minijinja::Error) -> String {
    error.detail().map_or_else(
        || error.kind().to_string(),
        |detail| format!("{}: {detail}", error.kind()),
    )
}

fn problem(error: minijinja::Error) -> Problem {
    let help = "templates are Jinja; put literal braces between {% raw %} and {% endraw %}";
    Problem {
        template_line: error.line(),
        ..Problem::new(describe(&error), help)
    }
}

struct Bounded {
    bytes: Vec<u8>,
    most: u64,
}

impl io::Write for Bounded {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if (self.bytes.len() + more.len()) as u64 > self.most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
