//! Syntax tree to checked steps: names are resolved, arguments are matched to signatures, and each
//! sweep becomes an axis. Nothing here depends on the data.

mod calls;
mod habits;
mod params;
mod program;
mod sweeps;
mod tables;
mod values;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub use self::program::Chain;
pub(crate) use self::program::{Call, Link, Program};
use self::program::{Statement, Writer};
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::syntax::{self, Name, Token, TokenKind, span_of};
use crate::value::Value;
use crate::{Input, Language};

pub const MAX_FILE_BYTES: usize = 10_000_000;
/// How many named pipelines may be built one on another.
const MAX_DEPTH: usize = 500;

type Checked<T> = Result<T, Diagnostic>;

/// Checks every statement, and gives the program made of those that have no error.
pub(crate) fn check(input: &Input, language: &Language) -> (Program, Vec<Diagnostic>) {
    let mut program = Program::new(&input.sources, input.tables);
    let mut errors = Vec::new();
    let mut declared = HashSet::new();
    let given = tables::check(input, language, &mut program, &mut errors);
    for (index, source) in input.sources[..input.files].iter().enumerate().skip(input.tables) {
        let (mut tokens, unreadable) = tokens_of(source, index);
        tokens.iter_mut().for_each(|token| input.mends.respell(token));
        let mut checker = Checker::new(&mut program, language, input);
        checker.pipelines.clone_from(&given);
        let is_replaced = |statement: &Checked<_>| match statement {
            Ok(syntax::Statement::Pipeline(Some(name), _)) => given.contains_key(name.text),
            _ => false,
        };
        for statement in syntax::statements(&tokens).filter(|statement| !is_replaced(statement)) {
            if let Err(error) = statement.and_then(|statement| checker.statement(statement)) {
                checker.errors.push(error);
            }
        }
        for line in tokens.split(|token| token.kind == TokenKind::LineEnd) {
            if line.iter().any(|token| token.is(syntax::UNREADABLE)) {
                let is_here = |error: &Diagnostic| span_of(line).holds(error.span);
                checker.errors.retain(|error| !is_here(error));
                errors.extend(unreadable.iter().find(|error| is_here(error)).cloned());
            }
        }
        errors.append(&mut checker.errors);
        declared.extend(checker.params.into_keys().map(String::from));
    }
    if errors.is_empty() {
        errors.extend(params::unknown_settings(input, &declared));
    }
    (program, errors)
}

fn tokens_of(source: &Source, index: usize) -> (Vec<Token>, Vec<Diagnostic>) {
    if source.text.len() > MAX_FILE_BYTES {
        let span = Span { source: index, start: 0, end: 1 };
        let help = "keep data in files of its own, and `read` them";
        let whole = Token { kind: TokenKind::Symbol(syntax::UNREADABLE), span };
        return (
            vec![whole],
            vec![Diagnostic::new(span, "this pipeline file is over 10 MB", help)],
        );
    }
    let (tokens, errors) = syntax::lex_all(&source.text, index);
    (syntax::join_lines(tokens), errors)
}

/// Checks one file.
struct Checker<'a> {
    program: &'a mut Program,
    language: &'a Language,
    input: &'a Input,
    params: HashMap<&'a str, params::Declared>,
    /// `None` for a pipeline that has an error, which is not reported again where it is used.
    pipelines: HashMap<&'a str, Option<usize>>,
    /// The names of the axes that this statement reads so far.
    axis_names: HashSet<String>,
    depth: usize,
    is_broken: bool,
    errors: Vec<Diagnostic>,
}

impl<'a> Checker<'a> {
    fn new(program: &'a mut Program, language: &'a Language, input: &'a Input) -> Self {
        Self {
            program,
            language,
            input,
            params: HashMap::new(),
            pipelines: HashMap::new(),
            axis_names: HashSet::new(),
            depth: 0,
            is_broken: false,
            errors: Vec::new(),
        }
    }

    fn statement(&mut self, statement: syntax::Statement<'a>) -> Checked<()> {
        (self.depth, self.is_broken) = (0, false);
        self.axis_names.clear();
        let (name, tokens) = match statement {
            syntax::Statement::Param(name, tokens) => return self.declare(name, tokens),
            syntax::Statement::Pipeline(name, tokens) => (name, tokens),
        };
        if let Some(name) = name.filter(|name| self.pipelines.contains_key(name.text)) {
            let message = format!("there is already a pipeline called `{}`", name.text);
            return Err(Diagnostic::new(name.span, message, "give this one another name"));
        }
        if let Some(name) = name
            && let Some(error) = self.named_value(name, tokens)
        {
            // Its uses are then no further errors.
            self.declare(name, tokens).ok();
            return Err(error);
        }
        self.is_broken = tokens.iter().any(|token| token.is(syntax::UNREADABLE));
        let known_errors = self.errors.len();
        let chain = self.chain(tokens, true);
        let is_sound = chain.is_ok() && !self.is_broken && self.errors.len() == known_errors;
        if let Some(name) = name {
            self.pipelines.insert(name.text, is_sound.then_some(self.program.statements.len()));
        }
        let mut chain = chain?;
        if !is_sound {
            return Ok(());
        }
        if name.is_none() && !chain.ends_in_output() {
            let print = self.bind(self.language.print, &[], chain.span)?;
            chain.links.push(Link::Call(print));
        }
        self.program.statements.push(Statement {
            name: name.map(|name| name.text.into()),
            chain: Rc::new(chain),
            axis_names: std::mem::take(&mut self.axis_names),
            depth: self.depth + 1,
            is_used: false,
        });
        Ok(())
    }

    /// `a | b | c`. If it `starts` a pipeline, its first link gives a table and takes none.
    fn chain(&mut self, tokens: &[Token], starts: bool) -> Checked<Chain> {
        let mut links = Vec::new();
        for (at, link) in syntax::links(tokens)?.into_iter().enumerate() {
            if self.input.mends.omits(span_of(link)) {
                self.is_broken |= starts && at == 0;
                continue;
            }
            match self.link(link, starts && at == 0) {
                Ok(link) => links.extend(link),
                Err(error) => self.errors.push(error),
            }
        }
        let span = span_of(tokens);
        let text = &self.input.sources[span.source].text[span.start..span.end];
        Ok(Chain { label: text.split_whitespace().collect::<Vec<_>>().join(" "), links, span })
    }

    fn link(&mut self, tokens: &[Token], starts: bool) -> Checked<Option<Link>> {
        if let [Token { kind: TokenKind::Param(name), span }] = tokens {
            return self.param_steps(name, *span, starts).map(|chain| chain.map(Link::Chain));
        }
        let Some((call, rest)) = syntax::call(tokens)? else { return Err(self.not_a_step(tokens)) };
        if !rest.is_empty() {
            return Err(self.after_step(&call, rest));
        }
        let Name { text, span } = call.name;
        let is_named = !call.has_brackets && self.pipelines.contains_key(text);
        let step = self.language.step(text);
        if is_named && starts {
            return self.named(text, span);
        }
        if text == "sweep" {
            return self.sweep_of_steps(&call, "choice", starts).map(Some);
        }
        if text == "skip" && !starts && call.arguments.is_empty() {
            return Ok(None);
        }
        match step {
            Some(step) if step.is_source == starts => {
                Ok(Some(Link::Call(self.bind(*step, &call.arguments, span)?)))
            }
            Some(_) if starts => Err(Diagnostic::new(
                span,
                format!("`{text}` has no table to work on"),
                "start with `read(..)` or a named pipeline, and put a `|` before each later step",
            )),
            _ if is_named || step.is_some() => Err(Diagnostic::new(
                span,
                format!("`{text}` gives a table of its own, so it cannot follow a `|`"),
                "start a pipeline with it, or bring it in with `join` or `union`",
            )),
            _ => Err(self.unknown_link(&call, starts)),
        }
    }

    fn unknown_link(&self, call: &syntax::Call, starts: bool) -> Diagnostic {
        let Name { text, span } = call.name;
        let steps = self.language.steps.iter().filter(|step| step.is_source == starts);
        let mut known: Vec<&str> = steps.map(|step| step.name).collect();
        known.extend(self.pipelines.keys().filter(|_| starts));
        known.sort_unstable();
        if starts && !call.has_brackets {
            return Diagnostic::unknown(span, "pipeline", text, known);
        }
        Diagnostic::unknown(span, "step", text, known)
            .or_advised("`sheaf help` lists the steps")
            .advised((self.language.advice)(text, None))
    }

    fn named(&mut self, name: &str, span: Span) -> Checked<Option<Link>> {
        let Some(index) = self.pipelines[name] else {
            self.is_broken = true;
            return Ok(None);
        };
        let statement = &mut self.program.statements[index];
        if statement.depth >= MAX_DEPTH {
            let message = format!("more than {MAX_DEPTH} pipelines are built one on another");
            return Err(Diagnostic::new(span, message, "join some of them with `|`"));
        }
        statement.is_used = true;
        self.depth = self.depth.max(statement.depth);
        self.axis_names.extend(statement.axis_names.iter().cloned());
        Ok(Some(Link::Chain(statement.chain.clone())))
    }

    /// Notes that this statement writes a path.
    fn claim(&mut self, path: &Value) -> Checked<()> {
        let Some(text) = self.program.constant(path) else {
            let help = "the variants go into one file, with a column for each axis";
            return Err(Diagnostic::new(path.span, "an output's path cannot be swept", help));
        };
        let (path, span) = (self.program.locate(text), path.span);
        let statement = self.program.statements.len();
        self.program.writers.push(Writer { path, span, statement });
        Ok(())
    }
}
