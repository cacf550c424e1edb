use crate::{check, refused};

#[test]
fn columns_are_all_the_keys_in_order() {
    let text =
        "{\"z\": 1, \"a\": \"x\"}\r\n\n{\"a\": null, \"z\": 2.5, \"ok\": true, \"none\": null}";
    check("t.jsonl", text, "", "z:Float64=1.0|2.5  a:Text=x|~  ok:Boolean=~|true  none:Null=~|~");
}

#[test]
fn values() {
    let column = |values: &[&str], json, expected: &str| {
        let text: String = values.iter().map(|value| format!("{{\"x\": {value}}}\n")).collect();
        check("t.ndjson", text, json, &format!("x:{expected}"));
    };
    column(&["1", "\"a\"", "false"], "", "Text=1|a|false");
    column(&["1", "123456789012345678901234567"], "", "Decimal128=1|123456789012345678901234567");
    column(&["1e30"], "", "Float64=1e30");
    column(&["\"007\"", "\"8\""], "", "Text=007|8");
    column(&["\"007\"", "\"8\""], r#""types": [["x", "integer"]]"#, "Int64=7|8");
    column(&["1.50"], r#""types": [["x", "text"]]"#, "Text=1.50");
    column(&["\"2020-03-04\""], "", "Date32=2020-03-04");
    column(&["\"2020-03-04T10:00:00+01:00\""], "", "Timestamp=2020-03-04T09:00:00Z");
    column(&["\"2020-03-04\"", "\"soon\""], "", "Text=2020-03-04|soon");
    column(&["[]", "[1, 2.5]", "null"], "", "List=[]|[1.0, 2.5]|~");
    column(&["{\"a\": 1}", "{\"b\": [\"c\"]}"], "", "Struct={a: 1, b: ~}|{a: ~, b: [c]}");
}

#[test]
fn keys_may_be_spelled_ordered_and_repeated_in_any_way() {
    let lines = [
        r#"{"a":1,"ab":"x\u00e9\n","c":{"d":[1]}}"#,
        r#"{"a":2,"ab":"y","c":null}"#,
        r#" { "ab" : "z" , "\u0061" : 3 } "#,
        r#"{"a":4,"a":5,"c":{"d":[2],"d":[3,4]},"a":-9223372036854775808}"#,
        "{}",
        r#"{"a":6,"a":null,"c":{}}"#,
    ];
    let expected = "a:Int64=1|2|3|-9223372036854775808|~|~  ab:Text=xé\n|y|z|~|~|~  \
                    c:Struct={d: [1]}|~|~|{d: [3, 4]}|~|{d: ~}";
    check("t.jsonl", lines.join("\n"), "", expected);
}

#[test]
fn a_bad_line_is_named() {
    refused("t.jsonl", "{\"é\": 1 2}", "", &["line 1", "at character 9"]);
    refused("t.jsonl", "{\"a\": 1} {\"a\": 2}", "", &["line 1", "trailing characters"]);
    refused("t.jsonl", "{\"a\": -Infinity}", "", &["line 1", "write null"]);
    refused("t.jsonl", format!("{{\"a\": {}", "[".repeat(100_000)), "", &["128 deep"]);
    refused("t.jsonl", "{\"a\": 1}\n{\"a\": 1,}\n", "", &["line 2", "trailing comma"]);
    refused("t.jsonl", "{\"a\": 1}\n{\"a\": [1]}\n", "", &["line 2", "`a`", "lists"]);
    refused("t.jsonl", "{\"a\": 1}\n{\"a\": NaN}\n", "", &["line 2", "write null"]);
    refused("t.json", "[{\"a\": 1}]", "", &["line 1", "one object on each line"]);
    refused("t.json", "{\n\"a\": 1\n}", "", &["line 1", "one whole object"]);
    refused(
        "t.jsonl",
        "{\"a\": 1.5}",
        r#""types": [["a", "integer"]]"#,
        &["line 1, column `a`", "\"1.5\""],
    );
}
