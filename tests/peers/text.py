"""Records scikit-learn's results for tokenize, tfidf, naive_bayes and select_best."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from common import CLASSIFICATION, DATA, Case, load, record, start
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2, f_classif, f_regression
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import PredefinedSplit
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

KINDS = {"multinomial": MultinomialNB, "complement": ComplementNB, "bernoulli": BernoulliNB}
GLOSSES = pd.read_csv(DATA / "glosses.csv").assign(size=lambda table: table["gloss"].str.len())
SPLITS = PredefinedSplit(GLOSSES["fold"])
TOPICS = 'read("glosses.csv") | target(topic) | folds(by: fold)'
SIZED = 'read("glosses.csv") | derive(size: length(gloss))'
SCORE = "score(accuracy, log_loss)"
ODD = "../../tests/peers/text.csv"
DENSE = FunctionTransformer(lambda x: x.toarray())


def sweep(**axes):
    """The `param` lines of some axes, and each combination of their values."""

    def written(value):
        return (
            {None: "null"}.get(value, repr(value)).replace("True", "true").replace("False", "false")
        )

    lines = [
        f"param {name} = sweep({', '.join(map(written, axis))})\n" for name, axis in axes.items()
    ]
    return "".join(lines), [dict(zip(axes, one, strict=True)) for one in product(*axes.values())]


def scores(model, x, y, splits, weights=None):
    """The means over the folds. Weights only count in training."""
    each = []
    for train, test in splits.split():
        last = model.steps[-1][0]
        given = {} if weights is None else {f"{last}__sample_weight": weights.iloc[train]}
        fitted = clone(model).fit(x.iloc[train], y.iloc[train], **given)
        probabilities = np.zeros((len(test), y.nunique()))
        met = np.searchsorted(np.unique(y), fitted.classes_)
        probabilities[:, met] = fitted.predict_proba(x.iloc[test])
        loss = log_loss(y.iloc[test], probabilities, labels=np.unique(y))
        each.append((accuracy_score(y.iloc[test], fitted.predict(x.iloc[test])), loss))
    return dict(zip(("accuracy", "log_loss"), np.mean(each, axis=0).round(10), strict=True))


def scored(name, steps, judge, build, **axes):
    params, variants = sweep(**axes)
    rows = [one | judge(make_pipeline(*build(**one))) for one in variants]
    return Case(name, f"{params}{steps} | {SCORE}", rows, list(axes))


def tokens():
    texts = pd.read_csv(DATA / ODD)["text"].fillna("")
    for arguments, options in {
        "": {},
        ", ngrams: 3, lowercase: false": {"ngram_range": (1, 3), "lowercase": False},
        ', ngrams: 2, stop_words: "english"': {"ngram_range": (1, 2), "stop_words": "english"},
        ', stop_words: ["the", "straße"]': {"stop_words": ["the", "straße"]},
        ', ngrams: 2, analyzer: "char"': {"ngram_range": (1, 2), "analyzer": "char"},
    }.items():
        cut = CountVectorizer(**options).build_analyzer()
        pipeline = f'read("{ODD}") | tokenize(text{arguments})'
        yield Case(f"tokens{arguments}", pipeline, [{"text": cut(text)} for text in texts])


def vectors():
    """Whole vectors, which also fixes the order of the features."""
    texts = GLOSSES["gloss"]
    # The limit falls between two counts, because scikit-learn does not say how it breaks a tie.
    counts = np.sort(np.ravel(CountVectorizer().fit_transform(texts).sum(axis=0)))[::-1]
    limit = next(n for n in range(100, 200) if counts[n - 1] > counts[n])
    for arguments, options in {
        "": {},
        ", min_df: 3, max_df: 0.2, sublinear_tf: true": {
            "min_df": 3,
            "max_df": 0.2,
            "sublinear_tf": True,
        },
        ', min_df: 0.002, max_df: 40, norm: "l1"': {"min_df": 0.002, "max_df": 40, "norm": "l1"},
        f", max_features: {limit}, use_idf: false, norm: null": {
            "max_features": limit,
            "use_idf": False,
            "norm": None,
        },
    }.items():
        matrix = TfidfVectorizer(**options).fit_transform(texts).sorted_indices()[:4]
        entries = [zip(row.indices, row.data.round(10), strict=True) for row in matrix]
        rows = [{"gloss": [{"index": i, "value": x} for i, x in row]} for row in entries]
        yield Case(f"vectors{arguments}", f'read("glosses.csv") | tfidf(gloss{arguments})', rows)


def glosses():
    judge = partial(scores, x=GLOSSES["gloss"], y=GLOSSES["topic"], splits=SPLITS)
    yield scored(
        "glosses",
        f"{TOPICS} | tokenize(gloss, ngrams: $n) | tfidf(gloss, min_df: $df)"
        " | naive_bayes(alpha: $alpha, kind: $kind)",
        judge,
        lambda n, df, alpha, kind: (
            TfidfVectorizer(ngram_range=(1, n), min_df=df),
            KINDS[kind](alpha=alpha),
        ),
        n=(1, 2),
        df=(1, 3),
        alpha=(0.001, 0.01, 0.1, 1, 10),
        kind=tuple(KINDS),
    )
    yield scored(
        "characters without priors",
        f'{TOPICS} | tokenize(gloss, ngrams: 3, analyzer: "char") | tfidf(gloss)'
        " | naive_bayes(alpha: 0.1, kind: $kind, fit_prior: false)",
        judge,
        lambda kind: (
            TfidfVectorizer(ngram_range=(1, 3), analyzer="char"),
            KINDS[kind](alpha=0.1, fit_prior=False),
        ),
        kind=tuple(KINDS),
    )
    yield scored(
        "sparse gaussian",
        f"{TOPICS} | tfidf(gloss, min_df: 2)"
        ' | naive_bayes(kind: "gaussian", var_smoothing: $share)',
        judge,
        lambda share: (TfidfVectorizer(min_df=2), DENSE, GaussianNB(var_smoothing=share)),
        share=(1e-9, 0.1),
    )
    models = KINDS | {"gaussian": GaussianNB}
    mixed = make_column_transformer(
        (TfidfVectorizer(min_df=2), "gloss"), ("passthrough", ["size"]), sparse_threshold=0
    )
    yield scored(
        "mixed and weighted",
        f"{SIZED} | derive(w: size / 50) | target(topic, weight: w) | folds(by: fold)"
        " | tfidf(gloss, min_df: 2) | naive_bayes(kind: $kind)",
        partial(judge, x=GLOSSES, weights=GLOSSES["size"] / 50),
        lambda kind: (mixed, models[kind]()),
        kind=tuple(models),
    )
    # The first class is only in one fold, and the last only in another.
    folds = (
        GLOSSES["fold"]
        .mask(GLOSSES["topic"] == "animal", 0)
        .mask(GLOSSES["topic"] == "substance", 1)
    )
    yield scored(
        "missing classes",
        'read("glosses.csv")'
        " | derive(fold: case topic when 'animal' then 0 when 'substance' then 1 else fold end)"
        " | target(topic) | folds(by: fold) | tfidf(gloss, min_df: 2) | naive_bayes(kind: $kind)",
        partial(judge, splits=PredefinedSplit(folds)),
        lambda kind: (TfidfVectorizer(min_df=2), DENSE, models[kind]()),
        kind=tuple(models),
    )
    yield scored(
        "selected terms",
        f'{TOPICS} | tfidf(gloss) | select_best($k, score: "chi2") | naive_bayes(alpha: 0.1)',
        judge,
        lambda k: (TfidfVectorizer(), SelectKBest(chi2, k=k), MultinomialNB(alpha=0.1)),
        k=(20, 300),
    )


def tables():
    models = KINDS | {"gaussian": GaussianNB}
    functions = {"f": f_classif, "chi2": chi2}
    for name in CLASSIFICATION:
        x, y, splits = load(name)
        judge = partial(scores, x=x, y=y, splits=splits)
        steps = f"{start(name)} | naive_bayes(kind: $kind)"
        yield scored(name, steps, judge, lambda kind: (models[kind](),), kind=tuple(models))
        yield scored(
            f"{name} selected",
            f'{start(name)} | select_best($k, score: $by) | naive_bayes(kind: "gaussian")',
            judge,
            lambda k, by: (SelectKBest(functions[by], k=k), GaussianNB()),
            k=(1, 3, 63),
            by=tuple(functions),
        )
    x, y, _ = load("diabetes")
    for k in (1, 4, 7):
        rows = [
            {"selected": list(row)}
            for row in SelectKBest(f_regression, k=k).fit_transform(x, y)[:2]
        ]
        steps = 'read("diabetes.csv") | drop(fold) | target(target, task: "regression")'
        steps += f" | select_best({k})"
        yield Case(f"diabetes, the best {k}", steps, rows)


if __name__ == "__main__":
    record(__file__, [*tokens(), *vectors(), *glosses(), *tables()])
