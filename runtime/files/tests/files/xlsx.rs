//! The workbook is written by `workbook.py`, beside it.

use crate::{check, refused};

const WORKBOOK: &[u8] = include_bytes!("workbook.xlsx");

#[test]
fn a_sheet_is_read_like_any_table() {
    let expected = "zip:Text=01234|98765|~  name:Text=Li, \"Al\"|~|Bo  price:Float64=1.234|~|3.0  \
                    day:Date32=2020-03-04|2020-12-25|~  ok:Boolean=true|false|~";
    check("t.xlsx", WORKBOOK, r#""sheet": "prices""#, expected);
    check("t.xlsx", WORKBOOK, r#""sheet": "Times""#, "at:Timestamp=2020-03-04T10:20:30");
}

#[test]
fn text_with_commas_does_not_change_how_numbers_are_read() {
    let expected = "number:Float64=1.234|2.125  comma:Text=1,5|2,25  group:Text=1,234|5,678";
    check("t.xlsx", WORKBOOK, r#""sheet": "Marks""#, expected);
}

#[test]
fn a_doubtful_sheet_is_not_guessed() {
    refused("t.xlsx", WORKBOOK, "", &["`sheet`", r#""Times", "Prices""#]);
    refused("t.xlsx", WORKBOOK, r#""sheet": "Costs""#, &["no sheet \"Costs\""]);
    refused("t.xlsx", &WORKBOOK[..500], "", &["cannot read", "t.xlsx"]);
}
