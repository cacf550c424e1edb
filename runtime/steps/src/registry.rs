//! Every step, and the operators that it may ask for.

use std::collections::HashMap;

use sheaf_compiler::{Language, Step};

use crate::expr;
use crate::operator::Runner;
use crate::tables::{aggregate, derive, distinct, explode, filter, join, limit};
use crate::tables::{collect, read, select, unite, write};
use crate::tables::{knapsack, sample, sort, sql, union, window};
use crate::{features, graphs, linear, metrics, model, models, programs, results, roles, saved};
use crate::{tally, values};

#[derive(Clone)]
pub struct Registry {
    pub language: Language,
    runners: HashMap<&'static str, Runner>,
}

impl Registry {
    pub fn standard() -> Self {
        let language = Language {
            steps: Vec::new(),
            print: write::PRINT,
            split_nothing: roles::parts::split_nothing,
            advice: crate::advice::step,
        };
        let mut r = Self { language, runners: HashMap::new() };

        r.add(read::STEP, &[]);
        r.add(write::STEP, &[]);
        r.add(select::SELECT, &[]);
        r.add(select::DROP, &[]);
        r.add(collect::STEP, &[Runner::query::<unite::Unite>()]);
        r.add(filter::STEP, &[Runner::map::<expr::Compute>(), Runner::map::<expr::All>()]);
        r.add(derive::STEP, &[Runner::map::<expr::Evaluate>()]);
        r.add_operators(&window::operators());
        r.add(aggregate::STEP, &aggregate::operators());
        r.add(join::STEP, &[Runner::query::<join::Join>()]);
        r.add(union::STEP, &[]);
        r.add(distinct::STEP, &[Runner::query::<distinct::Distinct>()]);
        r.add(sort::STEP, &[Runner::query::<sort::Sort>()]);
        r.add(limit::STEP, &[Runner::query::<limit::Limit>()]);
        r.add(explode::STEP, &[Runner::query::<explode::Explode>()]);
        r.add(sample::STEP, &[Runner::query::<sample::Number>(), Runner::map::<sample::Draw>()]);
        r.add(sql::STEP, &[Runner::query::<sql::Sql>()]);
        r.add(knapsack::STEP, &knapsack::operators());

        roles::register(&mut r);
        features::register(&mut r);
        programs::register(&mut r);
        models::register(&mut r);
        graphs::register(&mut r);
        results::register(&mut r);
        saved::register(&mut r);

        r.add_operators(&[Runner::sum::<values::Distinct>(), Runner::map::<values::Index>()]);
        r.add_operators(&model::operators());
        r.add_operators(&linear::operators());
        r.add_operators(&tally::operators());
        r.add_operators(&metrics::operators());
        r
    }

    pub fn add(&mut self, step: Step, operators: &[Runner]) {
        self.language.steps.push(step);
        self.add_operators(operators);
    }

    /// Operators that several steps use.
    pub fn add_operators(&mut self, operators: &[Runner]) {
        for runner in operators {
            let other = self.replace(*runner);
            assert!(other.is_none(), "two operators are named `{}`", runner.name);
        }
    }

    /// Gives the operator that had its name.
    pub(crate) fn replace(&mut self, runner: Runner) -> Option<Runner> {
        self.runners.insert(runner.name, runner)
    }

    pub fn runner(&self, name: &str) -> Option<Runner> {
        self.runners.get(name).copied()
    }
}
