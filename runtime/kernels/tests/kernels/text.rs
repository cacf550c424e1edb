//! Tokens and the dictionary, against the obvious ways to get them.

use std::collections::{BTreeMap, BTreeSet};

use sheaf_kernels::random::Random;
use sheaf_kernels::text::dictionary::{Index, distinct, union};
use sheaf_kernels::text::tokens::{Analyzer, Units};

fn random_text(random: &mut Random, alphabet: &[char], longest: usize) -> String {
    (0..random.below(longest + 1)).map(|_| alphabet[random.below(alphabet.len())]).collect()
}

#[test]
fn words_are_found_across_the_edges_of_64_bytes() {
    let (mut random, mut units) = (Random::new(1), Units::default());
    for _ in 0..3000 {
        let text = random_text(&mut random, &['a', 'B', '_', '7', 'z', ' ', '-'], 200);
        let lowered = text.to_lowercase();
        let words: Vec<&str> = lowered.split([' ', '-']).filter(|word| word.len() > 1).collect();
        let expected: Vec<String> =
            (1..=3).flat_map(|n| words.windows(n).map(|gram| gram.join(" "))).collect();
        units.cut(&text, &Analyzer::Words { except: Default::default() }, true);
        let mut found = Vec::new();
        units.for_each_ngram(3, |gram| found.push(gram.to_string()));
        assert_eq!(found, expected, "{text:?}");
    }
}

#[test]
fn terms_of_any_length_are_sorted_and_counted() {
    let mut random = Random::new(2);
    let terms: Vec<String> = (0..6000)
        .map(|_| "x".repeat(random.below(18)) + &random_text(&mut random, &['\0', 'a', 'é'], 3))
        .collect();
    let known = || terms[..1000].iter().map(String::as_str);
    let expected: Vec<&str> = known().collect::<BTreeSet<_>>().into_iter().collect();
    assert_eq!(distinct(known(), 0).collect::<Vec<_>>(), expected);
    let lists =
        terms[..1000].chunks(300).map(|some| distinct(some.iter().map(String::as_str), 300));
    assert_eq!(union(lists).collect::<Vec<_>>(), expected);

    let listed = |id: u32| expected[id as usize];
    let offsets: Vec<i32> = (0..=100).map(|row| 5 + 60 * row).collect();
    let tokens = terms.iter().map(|term| Some(term.as_str()));
    let rows = Index::new(expected.len() as u32, listed).count(listed, &offsets, tokens);
    for (row, terms) in rows.offsets.windows(2).zip(terms.chunks(60)) {
        let mut counts = BTreeMap::new();
        for id in terms.iter().filter_map(|term| expected.binary_search(&term.as_str()).ok()) {
            *counts.entry(id as u32).or_insert(0.0) += 1.0;
        }
        let found =
            (row[0] as usize..row[1] as usize).map(|at| (rows.indices[at], rows.values[at]));
        assert_eq!(found.collect::<Vec<_>>(), counts.into_iter().collect::<Vec<_>>());
    }
}
