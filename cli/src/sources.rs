//! Reads pipeline files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use sheaf_compiler::{Input, MAX_FILE_BYTES, Source};

use crate::arguments::Pipelines;
use crate::failure::Failure;
use crate::values;

pub fn read(arguments: &Pipelines) -> Result<Input, Failure> {
    let source = |path: &Path| {
        let is_stdin = path.as_os_str() == "-";
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let text = if is_stdin { decode(io::stdin()) } else { File::open(path).and_then(decode) };
        let text = text.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                Failure::Usage(format!("{name} is not UTF-8 text; save it as UTF-8"))
            }
            _ => Failure::Usage(format!("cannot read {name}: {error}")),
        })?;
        // A lone carriage return ends a line too, or a comment would swallow the rest.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(Source { name, text, folder: path.parent().unwrap_or(path).into() })
    };
    let sources =
        arguments.files.iter().map(|path| source(path)).collect::<Result<_, Failure>>()?;
    let params = arguments.params.as_deref().map(values::settings).transpose()?;
    let settings = [params.unwrap_or_default(), arguments.set.clone()].concat();
    Ok(Input::new(sources, &settings).with_tables(&arguments.table))
}

/// Reads just enough past the limit for the compiler to refuse the file.
pub fn decode(bytes: impl Read) -> io::Result<String> {
    let mut text = Vec::new();
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    if decoder.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut text)? > MAX_FILE_BYTES {
        return Ok(String::from_utf8_lossy(&text).into());
    }
    String::from_utf8(text).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
