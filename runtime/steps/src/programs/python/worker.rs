//! The resident Python processes. Their own side is in `worker/`.

use std::sync::LazyLock;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sheaf_programs::{Conversation, Launch};

use super::Function;
use crate::operator::{Error, Result, State};

/// Each imports only those before it.
const MODULES: [(&str, &str); 6] = [
    ("sheaf_reads", include_str!("worker/sheaf_reads.py")),
    ("sheaf_state", include_str!("worker/sheaf_state.py")),
    ("sheaf_sources", include_str!("worker/sheaf_sources.py")),
    ("sheaf_code", include_str!("worker/sheaf_code.py")),
    ("sheaf_models", include_str!("worker/sheaf_models.py")),
    ("sheaf_worker", include_str!("worker/sheaf_worker.py")),
];

/// Imports make no garbage, so none is looked for until they are done. The current folder leaves
/// the path first, so that no file of the user's can stand in for a library.
const START: &str = "\
import gc, sys
gc.disable()
sys.path = [path for path in sys.path if path]
import json, os
for name, source in json.loads(os.environ.pop('SHEAF_WORKER')):
    module = sys.modules[name] = type(sys)(name)
    try:
        exec(compile(source, name, 'exec'), vars(module))
    except ImportError as error:
        sys.exit(f'{sys.executable}: {error}')
module.main()";

/// There is a process for each thread, so each keeps to one. Sets also keep one order.
const DEFAULTS: [(&str, &str); 7] = [
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("MKL_NUM_THREADS", "1"),
    ("VECLIB_MAXIMUM_THREADS", "1"),
    ("NUMEXPR_NUM_THREADS", "1"),
    ("LOKY_MAX_CPU_COUNT", "1"),
    ("PYTHONHASHSEED", "0"),
];

pub fn launch(folder: &str) -> Launch {
    static PYTHON: LazyLock<Launch> = LazyLock::new(|| {
        let named = std::env::var("SHEAF_PYTHON").ok().filter(|python| !python.is_empty());
        let from_here = named.as_ref().filter(|python| python.contains('/'));
        let path = from_here.and_then(|python| std::path::absolute(python).ok());
        let program = path.map(|path| path.to_string_lossy().into()).or(named);
        let unset = DEFAULTS.iter().filter(|(name, _)| std::env::var_os(name).is_none());
        let mut environment: Vec<_> = unset.map(|(k, v)| (k.to_string(), v.to_string())).collect();
        environment.push(("SHEAF_WORKER".into(), json!(MODULES).to_string()));
        Launch {
            program: program.unwrap_or("python3".into()),
            args: ["-u", "-c", START].map(String::from).into(),
            environment,
            echoes: true,
            ..Launch::default()
        }
    });
    Launch { folder: folder.into(), ..PYTHON.clone() }
}

/// While one process does something slow for the compiler, has a few others do it too, for the run.
pub fn warm(request: impl FnOnce() + Clone + Send + 'static) {
    const MOST: usize = 4;
    for _ in 1..rayon::current_num_threads().min(MOST) {
        std::thread::spawn(request.clone());
    }
}

/// What a function needed, and its plan did not give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Miss {
    Param(String),
    /// A local module that no `import` statement names.
    Module(String),
    /// A column of its result needs this wider type.
    Type(String, DataType),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome<T> {
    Done(T),
    Failed(String),
    Missed(Miss),
}

#[derive(Deserialize)]
pub struct Reply<T> {
    pub outcome: Outcome<T>,
    pub reads: Vec<String>,
    #[serde(skip)]
    pub parts: Vec<Vec<u8>>,
}

/// Holds one process. Nothing that waits for the thread pool may be called meanwhile, since the
/// task that this thread then steals could wait for that process.
pub struct Worker(Conversation);

impl Worker {
    /// `tables` serve all of its requests.
    pub fn start(function: &Function, tables: Vec<Vec<u8>>) -> Result<Self> {
        let timeout =
            function.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let opening = [Vec::new()].into_iter().chain(tables).collect();
        let (launch, cap) = (launch(&function.folder), rayon::current_num_threads());
        Conversation::start(&launch, cap, timeout, opening).map(Self).map_err(Error::in_data)
    }

    /// The request is the fields of `settings` and of `more`.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        settings: &impl Serialize,
        more: Value,
        parts: &[&[u8]],
    ) -> Result<Reply<T>> {
        let mut request = serde_json::to_value(settings).map_err(Error::new)?;
        if let (Some(request), Value::Object(more)) = (request.as_object_mut(), more) {
            request.extend(more);
        }
        let request = request.to_string();
        let mut parts = self.0.ask(&[&[request.as_bytes()], parts].concat()).map_err(Error::new)?;
        let head = parts.drain(..parts.len().min(1)).next().unwrap_or_default();
        Ok(Reply { parts, ..serde_json::from_slice(&head).map_err(Error::new)? })
    }
}

impl Function {
    /// The result of a request that was meant to run to its end.
    pub fn done<T>(&self, reply: Reply<T>) -> Result<(T, Vec<Vec<u8>>)> {
        match reply.outcome {
            Outcome::Done(done) => Ok((done, reply.parts)),
            Outcome::Failed(why) => Err(Error::new(format!("{}: {why}", self.label()))),
            Outcome::Missed(miss) => Err(self.missed(miss)),
        }
    }

    pub fn missed(&self, miss: Miss) -> Error {
        let deed = match &miss {
            Miss::Param(name) => format!("read the parameter `{name}`"),
            Miss::Module(name) => format!("imported the local module `{name}`"),
            Miss::Type(name, data_type) => format!("gave `{name}` as {data_type}"),
        };
        let label = self.label();
        match &self.record {
            Some(record) => {
                Error::in_data(format!("{label} {deed}, which the plan did not foresee"))
                    .missing(json!((record, miss)).to_string())
            }
            None => Error::in_data(format!(
                "{label} {deed}, which it never did in training, so the model is not ready for it; \
                 make it do so on every call, and fit it again"
            )),
        }
    }
}

/// The code in an operator's first state.
pub fn code(states: &[State]) -> Result<&[u8]> {
    let code =
        states.first().and_then(|state| state.array().as_string_opt::<i64>()?.iter().next()?);
    code.map(str::as_bytes).ok_or_else(|| Error::new("a state lacks its code"))
}
