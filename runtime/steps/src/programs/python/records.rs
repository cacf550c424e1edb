//! What probes have found out about Python functions, and what runs have added to that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sheaf_programs::stamp;

use super::probe::{Finding, Given, Gives, Probe, try_out};
use super::worker::{self, Miss, Outcome, Reply, Worker};
use super::{Function, batches};
use crate::fail;
use crate::operator::{Error, Result};
use crate::programs::Shelf;

#[derive(Serialize, Deserialize)]
pub struct Load {
    pub function: Function,
    pub may_start: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Loaded {
    /// The sources of its file, and of the local modules that that imports.
    pub code: String,
    /// Of the code, the interpreter and the installed packages.
    pub digest: String,
    pub is_map: bool,
}

/// A function's code, and how to tell without Python that it is still that.
#[derive(Clone, Serialize, Deserialize)]
struct Manifest {
    code: String,
    is_map: bool,
    watched: Vec<String>,
    #[serde(default)]
    stamps: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// By the columns and the values that a probe was given.
    findings: BTreeMap<String, Finding>,
    /// What runs found that the probes had not. Every variant gets it, so each costs one more plan.
    missed: BTreeSet<String>,
    widened: BTreeMap<String, DataType>,
}

/// A record, and what only this run knows about it.
struct Open {
    record: Record,
    function: Function,
    is_changed: bool,
    /// By the columns.
    samples: HashMap<String, RecordBatch>,
    examples: HashMap<String, Gives>,
    /// An error is never kept for a later run.
    failures: HashMap<String, Finding>,
}

#[derive(Default)]
pub struct Records {
    pub shelf: Option<Box<dyn Shelf>>,
    /// By function.
    loaded: HashMap<String, Result<Loaded>>,
    modules: HashMap<String, BTreeSet<String>>,
    /// By [`Function::record`].
    open: HashMap<String, Open>,
}

impl Records {
    pub fn load(&mut self, Load { function, may_start }: &Load) -> Result<Option<Loaded>> {
        let key = function.key();
        if !self.loaded.contains_key(&key) {
            let path = Path::new(&function.folder).join(&function.file);
            if !path.is_file() {
                fail!("there is no file {}", path.display());
            }
            let is_first = !self.modules.contains_key(&key);
            let kept = is_first.then(|| self.recall::<Manifest>(function, &key)).flatten();
            let manifest = match kept.filter(|manifest| manifest.is_current(function)) {
                Some(manifest) => Ok(manifest),
                None if *may_start => self.read(function),
                None => return Ok(None),
            };
            let loaded = manifest.map(|Manifest { code, is_map, stamps, .. }| {
                let digest = blake3::hash(format!("{code} {stamps}").as_bytes()).to_string();
                Loaded { code, digest, is_map }
            });
            self.loaded.insert(key.clone(), loaded);
        }
        self.loaded[&key].clone().map(Some)
    }

    fn read(&mut self, function: &Function) -> Result<Manifest> {
        let mut modules = self.modules.get(&function.key()).cloned().unwrap_or_default();
        let ask = |function: &Function, modules: &BTreeSet<String>| {
            // A timeout is for the function's work, not for its imports.
            let function = Function { timeout: None, ..function.clone() };
            let request = json!({ "verb": "load", "modules": modules });
            Worker::start(&function, Vec::new())?.ask::<Manifest>(&function, request, &[])
        };
        let copy = (function.clone(), modules.clone());
        worker::warm(move || drop(ask(&copy.0, &copy.1)));
        loop {
            match ask(function, &modules)? {
                Reply { outcome: Outcome::Missed(Miss::Module(name)), .. }
                    if modules.insert(name.clone()) => {}
                reply => {
                    let (mut manifest, _) = function.done(reply)?;
                    manifest.stamps = manifest.current_stamps(function);
                    self.keep(function, &function.key(), &manifest);
                    return Ok(manifest);
                }
            }
        }
    }

    pub fn probe(&mut self, probe: &Probe, sample: Option<Result<RecordBatch>>) -> Result<Finding> {
        let function = &probe.function;
        let name = function.record.clone().unwrap_or_default();
        if let Some(missed) = sample.as_ref().and_then(|sample| sample.as_ref().err()?.missed())
            && self.learn(missed)
        {
            return Ok(Finding::Outdated(missed.into()));
        }
        let kept = (!self.open.contains_key(&name)).then(|| self.recall(function, &name));
        let open = self.open.entry(name).or_insert_with(|| Open {
            record: kept.flatten().unwrap_or_default(),
            function: function.clone(),
            is_changed: false,
            samples: HashMap::new(),
            examples: HashMap::new(),
            failures: HashMap::new(),
        });
        let loaded = self.loaded.get(&function.key()).cloned();
        let loaded = loaded.ok_or_else(|| Error::new("the function is not loaded"))??;
        match open.probe(probe, &loaded, sample) {
            Err(error) if error.missed().is_some_and(|missed| self.learn(missed)) => {
                Ok(Finding::Outdated(error.missed().unwrap_or_default().into()))
            }
            found => found,
        }
    }

    /// False if it was already known.
    pub fn learn(&mut self, missed: &str) -> bool {
        let Ok((name, miss)) = serde_json::from_str::<(String, Miss)>(missed) else { return false };
        let Some(open) = self.open.get_mut(&name) else { return false };
        open.is_changed = true;
        match miss {
            Miss::Param(name) => open.record.missed.insert(name),
            Miss::Type(name, data_type) => {
                let known = open.record.widened.entry(name).or_insert(DataType::Null);
                let wider = batches::wider(known, &data_type).filter(|wider| wider != known);
                wider.map(|wider| *known = wider).is_some()
            }
            Miss::Module(name) => {
                self.loaded.remove(&open.function.key());
                self.modules.entry(open.function.key()).or_default().insert(name)
            }
        }
    }

    fn recall<T: DeserializeOwned>(&self, function: &Function, key: &str) -> Option<T> {
        serde_json::from_slice(&self.shelf.as_ref().filter(|_| function.pure)?.get(key)?).ok()
    }

    fn keep(&self, function: &Function, key: &str, value: &impl Serialize) {
        let shelf = self.shelf.as_ref().filter(|_| function.pure);
        if let (Some(shelf), Ok(bytes)) = (shelf, serde_json::to_vec(value)) {
            let path = Path::new(&function.folder).join(&function.file);
            shelf.put(key, &path.to_string_lossy(), &bytes);
        }
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        for (name, open) in self.open.iter().filter(|(_, open)| open.is_changed) {
            self.keep(&open.function, name, &open.record);
        }
    }
}

impl Function {
    fn key(&self) -> String {
        json!(["python", self.folder, self.file, self.name]).to_string()
    }
}

impl Manifest {
    fn current_stamps(&self, function: &Function) -> String {
        let folder = Path::new(&function.folder);
        let python = worker::launch(&function.folder).current_version().unwrap_or_default();
        let stamps = self.watched.iter().map(|path| stamp(&folder.join(path))).join(" ");
        format!("{python} {:?} {stamps}", std::env::var_os("PYTHONPATH"))
    }

    fn is_current(&self, function: &Function) -> bool {
        let code: Value = serde_json::from_str(&self.code).unwrap_or_default();
        let file = Path::new(&function.folder).join(&function.file);
        let is_same = |(path, source): (&String, &Value)| {
            std::fs::read_to_string(file.with_file_name(path)).is_ok_and(|text| *source == text)
        };
        code["sources"].as_object().is_some_and(|sources| sources.iter().all(is_same))
            && self.stamps == self.current_stamps(function)
    }
}

impl Open {
    fn probe(
        &mut self,
        probe: &Probe,
        loaded: &Loaded,
        sample: Option<Result<RecordBatch>>,
    ) -> Result<Finding> {
        let Probe { function, columns, extra, may_start } = probe;
        let hash = |value: Value| blake3::hash(value.to_string().as_bytes()).to_string();
        let shape = hash(json!([columns, extra]));
        let key = hash(json!([shape, function.names, function.params]));
        let known = self.record.findings.get(&key).or(self.failures.get(&key)).cloned();
        let finding = match (known, sample) {
            (Some(known), _) => known,
            (None, _) if !may_start => Finding::Unknown,
            // An earlier step failed, and may not in another variant with the same values.
            (None, Some(Err(error))) => {
                Finding::Done { reads: [].into(), gives: Err(error.to_string()) }
            }
            (None, sample) => {
                self.samples.extend(sample.and_then(Result::ok).map(|rows| (shape.clone(), rows)));
                if !loaded.is_map && self.record.findings.is_empty() && self.failures.is_empty() {
                    // A model's library may only be imported inside its function.
                    let copy = (probe.clone(), loaded.clone());
                    worker::warm(move || drop(try_out(&copy.0, &copy.1, None)));
                }
                let finding = try_out(probe, loaded, self.samples.get(&shape))?;
                match finding {
                    Finding::NeedsRows => {}
                    Finding::Done { gives: Err(_), .. } => {
                        drop(self.failures.insert(key, finding.clone()))
                    }
                    _ => {
                        self.is_changed |=
                            self.record.findings.insert(key, finding.clone()).is_none()
                    }
                }
                finding
            }
        };
        let Finding::Done { mut reads, gives } = finding else { return Ok(finding) };
        reads.extend(self.record.missed.iter().cloned());
        let mut gives = match gives {
            Ok(gives) => Ok(self.examples.entry(shape).insert_entry(gives).get().clone()),
            Err(why) => self.examples.get(&shape).cloned().ok_or(why),
        };
        if let Ok(Gives::Columns { columns, .. }) = &mut gives {
            for Given { name, data_type, .. } in columns {
                let seen = self.record.widened.get(name).and_then(|t| batches::wider(data_type, t));
                *data_type = seen.unwrap_or(data_type.clone());
            }
        }
        Ok(Finding::Done { reads, gives })
    }
}
