//! Every step, and the operators that it may ask for.

use std::collections::HashMap;

use sheaf_compiler::{Language, Step};

use crate::expr;
use crate::models::naive_bayes;
use crate::models::{boost, ensemble, forest, tree};
use crate::models::{kmeans, knn, matrices, svc, svm};
use crate::models::{lasso, logistic, ridge};
use crate::operator::Runner;
use crate::results::{fit, inspect, predictions, score, threshold};
use crate::roles::{deal, folds, holdout, keep, parts, split, target};
use crate::saved::{self, conform, predict};
use crate::tables::{aggregate, derive, distinct, explode, filter, join, limit};
use crate::tables::{collect, read, select, unite, write};
use crate::tables::{knapsack, sample, sort, sql, union, window};
use crate::{features, metrics, model, values};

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
            split_nothing: parts::split_nothing,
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

        r.add(
            target::STEP,
            &[
                Runner::map::<target::Class>(),
                Runner::map::<target::Number>(),
                Runner::map::<target::Transformed>(),
            ],
        );
        r.add(keep::STEP, &[]);
        r.add(folds::STEP, &[Runner::gather::<deal::Deal>(), Runner::gather::<folds::ByValue>()]);
        r.add(split::STEP, &[Runner::query::<split::Part>()]);
        r.add(holdout::STEP, &[Runner::gather::<holdout::Flagged>()]);

        features::register(&mut r);
        crate::programs::register(&mut r);

        r.add(svm::STEP, &svm::operators());
        r.add(kmeans::STEP, &kmeans::operators());
        r.add(knn::STEP, &knn::operators());
        r.add(svc::STEP, &svc::operators());
        r.add_operators(&[Runner::gather::<matrices::Keep>()]);
        r.add(naive_bayes::STEP, &naive_bayes::operators());
        r.add_operators(&crate::tally::operators());
        r.add(ridge::STEP, &[Runner::gather::<ridge::Ridge>()]);
        r.add(lasso::LASSO, &[Runner::gather::<lasso::ElasticNet>()]);
        r.add(lasso::ELASTIC_NET, &[]);
        r.add(
            logistic::STEP,
            &[Runner::gather::<logistic::Logistic>(), Runner::map::<logistic::Classify>()],
        );
        r.add_operators(&crate::linear::operators());
        r.add(tree::STEP, &[Runner::gather::<tree::Grow>()]);
        r.add(forest::STEP, &[]);
        r.add(boost::STEP, &[Runner::gather::<boost::Boost>()]);
        r.add_operators(&[Runner::map::<ensemble::Walk>(), Runner::map::<ensemble::Likeliest>()]);
        r.add_operators(&[Runner::derive::<ensemble::Importances>()]);

        crate::graphs::register(&mut r);

        r.add(threshold::STEP, &[Runner::map::<threshold::Cut>()]);
        r.add(
            score::STEP,
            &[Runner::query::<score::ranking::Ranking>(), Runner::query::<score::trials::Round>()],
        );
        r.add(
            predictions::STEP,
            &[Runner::query::<predictions::Reorder>(), Runner::map::<predictions::Label>()],
        );

        r.add(fit::BEST, &[]);
        r.add(fit::FIT, &[]);
        r.add(
            inspect::STEP,
            &[Runner::derive::<inspect::Tabulate>(), Runner::query::<inspect::Unpack>()],
        );
        r.add(saved::SAVE, &[Runner::query::<saved::Export>()]);
        r.add(saved::LOAD, &[]);
        r.add(
            predict::STEP,
            &[Runner::map::<conform::Conform>(), Runner::map::<predict::Probability>()],
        );

        r.add_operators(&[Runner::derive::<parts::Narrow>()]);
        r.add_operators(&[Runner::query::<parts::Arrange>(), Runner::derive::<parts::Whole>()]);
        r.add_operators(&[Runner::sum::<values::Distinct>(), Runner::map::<values::Index>()]);
        r.add_operators(&[Runner::map::<model::ClassWeights>()]);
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
