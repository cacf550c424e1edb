//! What to write instead of a name from scikit-learn, pandas or SQL. These are only hints in errors:
//! the language has one spelling for each thing.

/// Names, in lower case and without `_`, and the advice for any of them.
type Table = &'static [(&'static str, &'static str)];

const STEPS: Table = &[
    ("readcsv readparquet readjson readexcel readtable from", "`read(path)` reads every format"),
    ("tocsv toparquet tojson writecsv export", "`write(path)` writes every format"),
    ("print show display", "a pipeline with no name is printed, so this needs no step"),
    ("head top take", "`limit(5)` keeps the first rows"),
    ("tail", "`sort(column desc) | limit(5)` gives the last rows"),
    ("where having query loc", "`filter(condition)` keeps rows"),
    ("dropna", "`filter(column is not null)` drops the rows that lack a value"),
    (
        "fillna simpleimputer",
        "`impute(numeric())` fills nulls; so does `derive(x: coalesce(x, 0))`",
    ),
    ("assign mutate withcolumn withcolumns apply map", "`derive(name: expression)` adds a column"),
    ("rename", "write `derive(new: old) | drop(old)`"),
    ("astype cast", "write `derive(x: cast(x as double))`, or give `read` its `types`"),
    (
        "groupby group agg summarize summarise valuecounts count mean sum describe",
        "one step groups and sums up: `aggregate(by: city, n: count(*), mean: avg(price))`",
    ),
    ("sortvalues orderby order sortby arrange", "write `sort(a, b desc)`"),
    ("merge leftjoin innerjoin", "write `join(table, on: key, how: \"left\")`"),
    ("concat append unionall", "`union(table)` appends another table's rows"),
    ("dropduplicates unique", "`distinct` keeps the first of equal rows"),
    ("traintestsplit", "`holdout(0.2)` after `target` scores on a fifth of the rows"),
    (
        "kfold stratifiedkfold groupkfold timeseriessplit crossvalscore crossvalidate cv",
        "`folds(5)` after `target` cross-validates, and `score` ends the pipeline",
    ),
    (
        "gridsearchcv gridsearch randomizedsearchcv",
        "write the grid where the value goes, as in `logistic(C: sweep(0.1, 1))`, and end in `score`",
    ),
    ("pipeline makepipeline columntransformer", "join steps with `|`; each names its columns"),
    ("standardscaler standardize", "write `scale(numeric())`"),
    ("minmaxscaler", "write `scale(numeric(), method: \"minmax\")`"),
    ("robustscaler", "write `scale(numeric(), method: \"robust\")`"),
    ("onehotencoder getdummies", "write `one_hot(categorical())`"),
    ("labelencoder ordinalencoder", "a target may be text; for features, `one_hot(categorical())`"),
    ("tfidfvectorizer", "write `tfidf(column)`; `tokenize` before it sets the n-grams"),
    ("countvectorizer", "write `tfidf(column, use_idf: false, norm: null)`"),
    ("polynomialfeatures", "write `polynomial(numeric(), degree: 2)`"),
    ("selectkbest", "write `select_best(10)`"),
    ("linearregression linear ols lm", "`ridge(alpha: 0)` is plain least squares"),
    ("logisticregression logreg logit", "write `logistic`"),
    ("randomforest rf", "write `forest`"),
    ("decisiontree", "write `tree`"),
    ("xgb xgboost lgbm lightgbm catboost gradientboosting histgradientboosting", "write `boost`"),
    ("kneighbors", "write `knn`"),
    ("linearsvc sgd", "write `svm`"),
    ("multinomialnb", "write `naive_bayes`"),
    ("gaussiannb", "write `naive_bayes(kind: \"gaussian\")`"),
    ("predictproba", "`predict` adds a `probability_CLASS` column for each class"),
    ("evaluate", "write `score(accuracy)`, or another metric"),
];

const METRICS: Table = &[
    ("acc", "write `accuracy`"),
    ("auc roc aucroc", "write `roc_auc`"),
    (
        "mse meansquarederror negmeansquarederror rootmeansquarederror negrootmeansquarederror",
        "write `rmse`; losses are positive, and the least ranks first",
    ),
    ("meanabsoluteerror negmeanabsoluteerror", "write `mae`; the least ranks first"),
    ("neglogloss crossentropy", "write `log_loss`; the least ranks first"),
    ("f1weighted f1micro", "write `f1_macro`, or `f1` for one class"),
];

const FUNCTIONS: Table = &[
    ("isnull isna", "write `x is null`"),
    ("notnull notna", "write `x is not null`"),
    ("fillna", "write `coalesce(x, 0)`"),
    ("isin", "write `x in ('a', 'b')`"),
    ("nunique", "write `count(distinct x)`"),
    ("size n", "`count(*)` counts rows"),
    ("len", "`length(x)` is the length of text, and `count(*)` counts rows"),
    ("std sd", "write `stddev(x)`"),
    ("average", "write `avg(x)`"),
    ("log", "write `ln(x)`; `log` is to base 10"),
    ("log1p", "write `ln(1 + x)`"),
    ("if iif ifelse where", "write `case when condition then a else b end`"),
    ("int float str astype", "write `cast(x as int)`, `cast(x as double)` or `cast(x as text)`"),
    ("todatetime", "write `cast(x as date)`, or `to_date(x, '%d/%m/%Y')`"),
    ("year month day hour dayofweek", "write `date_part('year', x)`, or another part"),
    ("strip", "write `trim(x)`"),
    ("shift", "write `lag(x, 1) over (order by time)`"),
];

/// By step; the first entry is for every step.
const ARGUMENTS: &[(&str, Table)] = &[
    (
        "",
        &[
            ("randomstate seed", "remove it: `--seed N` on the command line seeds every step"),
            ("njobs", "remove it: all cores are used, unless `--threads N` says otherwise"),
            ("inplace axis verbose index solver", "remove it: sheaf has no need of it"),
            ("columns subset", "list the columns first, with no name: `(a, b)`"),
        ],
    ),
    (
        "read",
        &[
            ("sep", "write `delimiter`, or leave it to be found"),
            ("navalues", "write `null: [\"NA\"]`"),
            ("skiprows", "write `skip`"),
            ("dtype parsedates", "write `types: [zip: \"text\", day: \"date\"]`"),
            ("usecols", "follow it with `select(a, b)`; only those columns are then read"),
            ("nrows", "follow it with `limit(n)`"),
            ("sheetname", "write `sheet`"),
        ],
    ),
    ("sort", &[("ascending descending desc reverse by", "write `sort(a, b desc)`")]),
    ("join", &[("lefton righton", "write `on: left.id = right.customer`")]),
    ("sample", &[("n", "give a share of the rows, as in `sample(0.1)`; or use `limit(n)`")]),
    (
        "folds",
        &[
            ("nsplits k cv", "write `folds(5)`"),
            ("shuffle stratify", "remove it: folds are shuffled, and stratified by class"),
        ],
    ),
    ("holdout", &[("testsize", "write `holdout(0.2)`")]),
    ("split", &[("testsize", "write `split(0.2, part: \"train\")`")]),
    ("logistic", &[("penalty", "`l1_ratio: 1` is the L1 penalty, and 0, the default, is L2")]),
    ("svm", &[("c kernel gamma", "`svm` is linear and takes `alpha`; `svc` takes this")]),
    ("knn", &[("k", "write `n_neighbors`")]),
    ("kmeans", &[("k", "write `n_clusters`")]),
    ("tfidf", &[("ngramrange ngrams stopwords", "put `tokenize(column, ngrams: 2)` before it")]),
    ("tokenize", &[("ngramrange", "`ngrams: 2` means 1 to 2")]),
    ("one_hot", &[("handleunknown", "remove it: an unseen category is all zeros")]),
    ("score", &[("cv", "put `folds(5)` after `target`"), ("scoring", "write `score(accuracy)`")]),
];

fn find(table: Table, name: &str) -> Option<&'static str> {
    let name = name.replace('_', "").to_lowercase();
    let stem = ["classifier", "regressor"].iter().find_map(|end| name.strip_suffix(end));
    let name = stem.unwrap_or(&name);
    table.iter().find(|(names, _)| names.split(' ').any(|one| one == name)).map(|found| found.1)
}

/// For an unknown step, or for an unknown argument of a known one.
pub fn step(step: &str, argument: Option<&str>) -> Option<&'static str> {
    let Some(argument) = argument else { return find(STEPS, step) };
    let mut tables = ARGUMENTS.iter().rev().filter(|(of, _)| *of == step || of.is_empty());
    tables.find_map(|(_, table)| find(table, argument))
}

pub fn metric(name: &str) -> Option<&'static str> {
    find(METRICS, name)
}

pub fn function(name: &str) -> Option<&'static str> {
    find(FUNCTIONS, name)
}
