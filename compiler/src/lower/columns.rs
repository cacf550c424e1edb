//! Finds the columns that names and selectors mean.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{Column, Frame, Lowered, Lowering};
use crate::diagnostic::{Diagnostic, Span};
use crate::loosely;
use crate::types;
use crate::value::{Picks, Selector, Value, ValueKind};

/// Up to this many names are looked for one by one.
const SEARCHED: usize = 16;

impl Frame {
    /// The column with exactly this name, or else the one that matches ignoring case and outer
    /// spaces.
    pub fn find(&self, name: &str, span: Span) -> Result<&Column, Diagnostic> {
        if let Some(exact) = self.columns.iter().find(|column| &*column.name == name) {
            return Ok(exact);
        }
        let wanted = loosely(name);
        let found: Vec<_> = self.columns.iter().filter(|c| loosely(&c.name) == wanted).collect();
        match found[..] {
            [one] => Ok(one),
            [] => {
                let names = self.columns.iter().map(|column| &*column.name);
                let is_selector = Picks::NAMED.iter().any(|(selector, _)| *selector == name);
                let advice = is_selector.then(|| format!("a selector has brackets: `{name}()`"));
                Err(Diagnostic::unknown(span, "column", name, names).advised(advice))
            }
            _ => {
                let names = found.iter().map(|column| format!("`{}`", column.name)).join(" or ");
                let message = format!("`{name}` matches several columns");
                Err(Diagnostic::new(span, message, format!("write {names}")))
            }
        }
    }

    /// [`Self::find`] for so many `names`. Every variant may ask, so only many get an index.
    pub fn finder<'a>(
        &'a self,
        names: usize,
    ) -> impl Fn(&str, Span) -> Result<&'a Column, Diagnostic> {
        let indexed = self.columns.iter().filter(|_| names > SEARCHED);
        let exact: HashMap<&str, &Column> = indexed.map(|c| (&*c.name, c)).collect();
        move |name, span| exact.get(name).map_or_else(|| self.find(name, span), |found| Ok(*found))
    }

    /// [`Self::find`] for the names of another table's columns. Those are all different, so a column
    /// that several of them match goes only to the one that is spelled as it is.
    pub fn counterparts(&self, names: &[&str], span: Span) -> Vec<Option<Column>> {
        let find = self.finder(names.len());
        let found = names.iter().map(|name| find(name, span).ok()).collect_vec();
        let claims = found.iter().flatten().map(|column| &column.name).counts();
        let own = |(name, found): (&&str, &Option<&Column>)| {
            found.filter(|column| &*column.name == *name || claims[&column.name] == 1).cloned()
        };
        names.iter().zip(&found).map(own).collect()
    }

    /// The columns that a name, a selector or a list of them picks, each once.
    pub fn pick(&self, value: &Value) -> Result<Vec<Column>, Diagnostic> {
        let leaves = value.leaves();
        let find = self.finder(leaves.len());
        let mut picked = Vec::new();
        for leaf in leaves {
            match (&leaf.kind, leaf.text()) {
                (ValueKind::Null, _) => {}
                (ValueKind::Selector(selector), _) => {
                    picked.extend(self.select(selector, leaf.span)?);
                }
                (_, Some(name)) => picked.push(find(name, leaf.span)?),
                _ => {
                    let message = format!("`{leaf}` is not a column");
                    return Err(Diagnostic::new(leaf.span, message, "put its name in backticks"));
                }
            }
        }
        Ok(picked.into_iter().unique_by(|column| &column.name).cloned().collect())
    }

    fn select(&self, selector: &Selector, span: Span) -> Result<Vec<&Column>, Diagnostic> {
        let except: HashSet<_> = self.pick(&selector.except)?.into_iter().map(|c| c.name).collect();
        let free = || self.columns.iter().filter(|c| c.role.is_none() && !except.contains(&c.name));
        let pattern = selector.pattern.text().unwrap_or_default();
        let picked: Vec<&Column> = free()
            .filter(|column| match selector.picks {
                Picks::All => true,
                Picks::Numeric => types::is_numeric(&column.data_type) && !column.is_encoded,
                Picks::Categorical => types::is_text(&column.data_type),
                Picks::Matches => fits(pattern, &column.name),
            })
            .collect();
        if selector.picks != Picks::Matches || !picked.is_empty() {
            return Ok(picked);
        }
        let loose = pattern.to_lowercase();
        let picked: Vec<_> =
            free().filter(|c| fits(&loose, c.name.to_lowercase().trim())).collect();
        if picked.is_empty() {
            let help = "`*` stands for any text and `?` for one character; \
                        a column with a role is never matched";
            return Err(Diagnostic::new(span, format!("no column matches \"{pattern}\""), help));
        }
        Ok(picked)
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(name)
}

impl Lowering<'_, '_> {
    /// A `Type::Columns` argument.
    pub fn columns(&self, arg: &str) -> Lowered<Vec<Column>> {
        Ok(self.frame.pick(&self.arg(arg)?)?)
    }

    /// A `Type::Column` argument.
    pub fn column(&self, arg: &str) -> Lowered<Column> {
        let value: Value = self.arg(arg)?;
        Ok(self.frame.find(value.text().unwrap_or_default(), value.span)?.clone())
    }

    /// A `Type::Column` argument whose default is null.
    pub fn optional_column(&self, arg: &str) -> Lowered<Option<Column>> {
        Ok(self.columns(arg)?.pop())
    }
}
