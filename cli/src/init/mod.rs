//! `sheaf init`: a first pipeline for a file. `survey` looks at the columns, `choices` decides what
//! each is for, and `text` writes that down.

mod choices;
mod survey;
mod text;

use sheaf_compiler::plan::Kind;
use sheaf_runtime::Files;

use self::choices::Choices;
use crate::arguments::Compile;
use crate::failure::Failure;
use crate::print::put;
use crate::session::Session;
use crate::values::quoted;

#[derive(clap::Args)]
pub struct Init {
    /// A file, a folder or a glob, as `read` takes it
    data: String,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// More arguments for `read`, such as 'date_order: "dmy"'
    #[arg(long, value_name = "ARGUMENTS")]
    read: Option<String>,
}

pub fn init(arguments: &Init) -> Result<(), Failure> {
    let options = arguments.read.as_ref().map_or(String::new(), |options| format!(", {options}"));
    // A path in a file is relative to that file, and nobody knows where this one will be saved.
    let path = match arguments.data.contains("://") {
        true => arguments.data.clone(),
        false => std::path::absolute(&arguments.data).map_err(Failure::run)?.display().to_string(),
    };
    let read = format!("read({}{options})", quoted(&path, '"'));
    let (source, target) = open(&read, &arguments.target)?;
    let columns = survey::columns(&source, &target).map_err(Failure::run)?;
    let choices = Choices::new(&columns, &target).map_err(Failure::Usage)?;
    Ok(put(&text::pipeline(&path, &options, &choices))?)
}

/// The table, and the target's exact name. The compiler finds both, so its errors are those of a run.
fn open(read: &str, target: &str) -> Result<(sheaf_files::Source, String), Failure> {
    let text = format!("{read} | select({})", quoted(target, '`'));
    let session = Session::of_text("sheaf init", text, &Compile::default());
    let plan = session.compile(&Files::default())?;
    let scans = plan.nodes.iter().filter(|node| node.kind == Kind::Scan);
    let scans: Vec<_> = scans.filter_map(|scan| scan.operator.as_ref()).collect();
    match (&scans[..], plan.outputs.first().map(|output| &output.names[..])) {
        ([scan], Some([target])) => Ok((
            serde_json::from_value(scan.settings.clone()).map_err(Failure::run)?,
            target.clone(),
        )),
        _ => Err(Failure::Usage("`--read` takes only arguments of `read`, with no sweep".into())),
    }
}
