//! One table, as people and programs save it.

use std::io::Write;

use crate::{check, refused};

const CLEAN: &str = "id,name,price\n1,Zoë,2.5\n2,Bo Li,1200.25\n";
const TABLE: &str = "id:Int64=1|2  name:Text=Zoë|Bo Li  price:Float64=2.5|1200.25";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_gives_the_same_table() {
    let semicolons = CLEAN.replace(',', ";");
    let forms = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replacen('\n', ",\n", 1),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        semicolons.replace('.', ","),
        semicolons.replace("2.5", "2,5").replace("1200.25", "1.200,25"),
        semicolons.replace("2.5", "2,5").replace("1200.25", "1\u{a0}200,25"),
        CLEAN.replace("1200.25", "\"1,200.25\""),
        format!("sep=;\n{semicolons}"),
        format!("\u{feff}{CLEAN}"),
        format!("Prices\n{CLEAN}"),
        format!("Prices, 2020\n{CLEAN}"),
        format!("Prices,,\n,,\n{CLEAN}"),
        format!("Source,shop\nMade,today\n\n{CLEAN}"),
        format!("# made by a, b\n#\n{CLEAN}"),
        "\"id\", \"name\", \"price\"\n\"1\", \"Zoë\", \"2.5\"\n\"2\", \"Bo Li\", \"1200.25\"\n"
            .into(),
    ];
    for form in forms {
        check("t.csv", form, "", TABLE);
    }
    check("T.CSV", CLEAN, "", TABLE);
    check("no-extension", CLEAN, "", TABLE);
    check("t.csv", CLEAN.replace(',', ":"), r#""delimiter": ":""#, TABLE);
    check("t.csv", CLEAN.replace(',', "\t"), r#""delimiter": "\\t""#, TABLE);
    check("t.csv", format!("7,8,9\n{CLEAN}end\n\n"), r#""skip": 1, "skip_footer": 1"#, TABLE);
}

#[test]
fn encodings_and_compression() {
    let marked = format!("\u{feff}{CLEAN}");
    check("t.csv", utf16(&marked, u16::to_le_bytes), "", TABLE);
    check("t.csv", utf16(&marked, u16::to_be_bytes), "", TABLE);
    let ascii = utf16("a,b\n1,2\n", u16::to_le_bytes);
    refused("t.csv", &ascii, "", &["encoding", "utf-16le"]);
    check("t.csv", &ascii, r#""encoding": "utf-16le""#, "a:Int64=1  b:Int64=2");

    let latin: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    refused("t.csv", &latin, "", &["t.csv, line 2", "0xEB", "encoding"]);
    check("t.csv", &latin, r#""encoding": "latin-1""#, TABLE);

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(marked.as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    check("t.csv.gz", &gzip, "", TABLE);
    refused("t.csv.gz", &gzip[..gzip.len() - 12], "", &["cannot read", "t.csv.gz"]);
    check("t.csv.zst", zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(), "", TABLE);
}

#[test]
fn headers() {
    let unnamed = "column_1:Int64=1|3  column_2:Float64=2.5|4.0";
    check("t.csv", "1,2.5\n3,4\n", "", unnamed);
    check("t.csv", "Prices\n1,2.5\n3,4\n", "", unnamed);
    check("t.csv", "Prices,\n\n1,2.5\n3,4\n", "", unnamed);
    check("t.csv", "1;2,5\n3;4,0\n", "", unnamed);
    check("t.csv", "1,2.5\n3,4\n", r#""header": true"#, "1:Int64=3  2.5:Int64=4");
    check("t.csv", "a,b\nc,d\n", "", "a:Text=c  b:Text=d");
    check("t.csv", "a,b\nc,d\n", r#""header": false"#, "column_1:Text=a|c  column_2:Text=b|d");
    check(
        "t.csv",
        "a,a,a_2,\n1,2,3,4\n",
        "",
        "a:Int64=1  a_3:Int64=2  a_2:Int64=3  column_4:Int64=4",
    );
    check("t.csv", ",a\n0,x\n1,y\n", "", "column_1:Int64=0|1  a:Text=x|y");
    check("t.csv", "#id,x\n1,2\n", "", "#id:Int64=1  x:Int64=2");
    check("t.csv", "land,2019,2020\nPeru,5,6\n", "", "land:Text=Peru  2019:Int64=5  2020:Int64=6");
    check("t.csv", "0,1\n0.5,1.5\n", "", "0:Float64=0.5  1:Float64=1.5");
    check("t.csv", "0,1\n0,2\n", "", "column_1:Int64=0|0  column_2:Int64=1|2");
    check("t.csv", "a,b\n", "", "a:Null=  b:Null=");
}

#[test]
fn quotes() {
    check("t.csv", "a,b\n\"x,\"\"y\"\"\r\nz\",\" p \"\n", "", "a:Text=x,\"y\"\r\nz  b:Text= p ");
    check(
        "t.tsv",
        "a\tb\n5\" nail\t1\n\"Stop\" she said\t2\n",
        "",
        "a:Text=5\" nail|\"Stop\" she said  b:Int64=1|2",
    );
    check("t.csv", "a,b\n\"\",1\n,2\n", "", "a:Text=|~  b:Int64=1|2");
    check("t.csv", "\"a\",\"b\"\n\"\",\"1\"\n", "", "a:Null=~  b:Int64=1");
    refused("t.csv", "a,b\n1,2\n3,\"x\n4,y\n", "", &["line 3", "never closed"]);
}

#[test]
fn a_single_column_keeps_its_empty_lines() {
    check("t.csv", "x\n1\n\n3\n\n\n", "", "x:Int64=1|~|3");
    check("t.csv", "x\n\n1\r\n\r\n3", "", "x:Int64=~|1|~|3");
    check("t.csv", "name\nAl Li\n\nBo\n", "", "name:Text=Al Li|~|Bo");
    check("t.csv", "Prices\n\nx\n1\n2\n", "", "x:Int64=1|2");
    check("t.csv", "x\n1,5\n2,5\n", r#""delimiter": ";""#, "x:Float64=1.5|2.5");
}

#[test]
fn what_cannot_be_told_is_refused_with_its_mend() {
    refused("t.csv", "", "", &["t.csv", "empty"]);
    refused("t.csv", " \n\n", "", &["t.csv", "empty"]);
    refused("t.csv", "a,b\n1,2\r\n\"x\ny\",4\n5\n", "", &["t.csv, line 5", "1 cell", "has 2"]);
    refused("t.csv", "a,b\n1,2\n3,4,5\n6,7\n", "", &["line 3", "3 cells", "\"3,4,5\""]);
    refused("t.csv", "a,b\n1,2,3\n4,5,6\n", "", &["line 2", "3 cells"]);
    refused("t.csv", "x\n1,5\n2,5\n", "", &["line 1", "skip", "delimiter"]);
    refused("t.csv", "name\nLi, Al\nNg, Bo\n", "", &["line 1", "skip", "delimiter"]);
    refused("t.csv", "name,x\n\nAl,unknown\nBo,1\nCy,2\n", "", &["line 1", "skip: 2"]);
    refused("t.csv", "Peru,2020\nChad,5\n", "", &["line 1", "header"]);
    refused("t.csv", "1,about 2\n2,3\n3,4\n", "", &["line 1", "header"]);
    refused("t.csv", "id,mass\n,kg\n1,2\n3,4\n", "", &["line 2", "units"]);
    refused("t.csv", "id,mass\n,-\n1,2\n3,4\n", "", &["line 2", "units"]);
    refused("t.csv", "Who,,Marks\nname,town,n\na,b,1\nc,d,2\n", "", &["line 2", "second header"]);
    refused("t.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "", &["t.xls", "save it as a plain .xlsx"]);
    refused("t.csv.xz", b"\xfd7zXZ\0", "", &["t.csv.xz", "unpack it"]);
    refused("t.csv", format!("{CLEAN}{CLEAN}"), "", &["line 4", "header is repeated"]);
    let totals = format!("{CLEAN}Total,,1202.75\n");
    refused("t.csv", &totals, "", &["line 4", "skip_footer: 1"]);
    check("t.csv", &totals, r#""skip_footer": 1"#, TABLE);
}

#[test]
fn wrong_options_are_named() {
    for (json, part) in [
        (r#""format": "xml""#, "`format` must be"),
        (r#""delimiter": ";;""#, "`delimiter` must be"),
        (r#""encoding": "runes""#, "`encoding` must be"),
        (r#""decimal": ";""#, "`decimal` must be"),
        (r#""date_order": "ydm""#, "`date_order` must be"),
        (r#""skip": 9"#, "fewer lines"),
        (r#""sheet": "One""#, "`sheet` does not apply"),
        (r#""types": [["zip", "text"]]"#, "id, name, price"),
        (r#""types": [["id", "blob"]]"#, "\"blob\""),
    ] {
        refused("t.csv", CLEAN, json, &[part]);
    }
}

#[test]
fn lines_are_kept_as_they_are() {
    check("t.txt", "a, \"b\r\n\n c \nd", r#""format": "lines""#, "line:Text=a, \"b|| c |d");
}
