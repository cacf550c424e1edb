//! `forest`: the mean of trees that each see a bootstrap sample, and a few features at each split.

use sheaf_compiler::{Param, Step, Type};

use super::tree::{self, Kind};
use crate::model;

pub const STEP: Step = Step::new(
    "forest",
    "A random forest, for classes or numbers. It takes nulls as they are.",
    &[
        Param::optional("n_estimators", Type::Integer(1), "100", "the number of trees"),
        tree::MAX_DEPTH,
        tree::MIN_SAMPLES_LEAF,
        Param::optional(
            "max_features",
            tree::FEATURES,
            "null",
            "the features that each split tries: a number, a share such as 0.3, or null for all; \
             if it is left out, \"sqrt\" for classes and all for numbers",
        ),
        tree::CRITERION,
        model::CLASS_WEIGHT,
        model::BY,
    ],
    |cx| tree::lower(cx, Kind::Forest),
);
