//! Who is refused.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{CleanJobDataParams, ExecuteQueryParams, PollWorkParams};
use tempfile::TempDir;
use tonic::{Code, Request};

use super::{Cluster, Process, command};
use crate::harness::{Ran, TOKEN, example_data};

/// What a client and a worker say, when each is started by `start` with its arguments.
fn refusals(cluster: &Cluster, start: impl Fn(&[&str]) -> Command) -> [String; 2] {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, format!("read({:?})", example_data().join("iris.csv"))).unwrap();
    let run = [&["run", script.path().to_str().unwrap()][..], &cluster.options()].concat();
    [&run[..], &["worker", "--scheduler", &cluster.url]].map(|arguments| {
        let ran = Ran::from(start(arguments).output().unwrap());
        assert_eq!((ran.status, ran.out.as_str()), (1, ""), "{}", ran.err);
        ran.err
    })
}

#[test]
fn a_wrong_token_runs_no_plan_and_registers_no_worker() {
    let cluster = Cluster::start(&["1"]);
    assert!(cluster.url.starts_with("http://127.0.0.1:"));
    let stranger = |arguments: &[&str]| {
        let mut command = command(arguments);
        command.env("SHEAF_TOKEN", "another");
        command
    };
    for refusal in refusals(&cluster, stranger) {
        assert!(refusal.contains("the token is wrong"), "{refusal}");
    }
    assert!(cluster.is_clean());
}

#[test]
fn every_call_needs_the_token_and_none_takes_a_job_id() {
    let cluster = Cluster::start(&["1"]);
    let job = CleanJobDataParams {
        job_id: cluster.store.path().to_str().unwrap().into(),
        remove_stage_ids: Vec::new(),
    };
    let with = |build: &str| {
        let mut request = Request::new(job.clone());
        let token = blake3::hash(TOKEN.as_bytes()).to_hex();
        request.metadata_mut().insert("sheaf-token", token.parse().unwrap());
        request.metadata_mut().insert("sheaf-build", build.parse().unwrap());
        request
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = SchedulerGrpcClient::connect(cluster.url.clone()).await.unwrap();
        let refusals = [
            client.poll_work(PollWorkParams::default()).await.unwrap_err(),
            client.execute_query_push(ExecuteQueryParams::default()).await.unwrap_err(),
            client.clean_job_data(job.clone()).await.unwrap_err(),
        ];
        assert_eq!(refusals.map(|refusal| refusal.code()), [Code::Unauthenticated; 3]);
        let refusal = client.clean_job_data(with("0")).await.unwrap_err();
        let refusal = client.clean_job_data(with(builds(refusal.message())[0])).await.unwrap_err();
        assert_eq!(refusal.code(), Code::Unimplemented);
    });
    assert!(cluster.is_clean());
}

fn builds(text: &str) -> Vec<&str> {
    let is_build = |word: &&str| word.starts_with(concat!(env!("CARGO_PKG_VERSION"), "+"));
    text.split([' ', ',', ';']).filter(is_build).collect()
}

#[test]
fn another_build_is_refused_with_both_versions() {
    let (cluster, folder) = (Cluster::start(&[]), TempDir::new().unwrap());
    let (longer, other) = (folder.path().join("longer"), folder.path().join("sheaf"));
    std::fs::copy(env!("CARGO_BIN_EXE_sheaf"), &longer).unwrap();
    std::fs::OpenOptions::new().append(true).open(&longer).unwrap().write_all(b"\0").unwrap();
    // Another test's child may have inherited that open file, which then could not be run.
    assert!(Command::new("cp").args([&longer, &other]).status().unwrap().success());
    let other = |arguments: &[&str]| {
        let mut command = Command::new(&other);
        command.args(arguments).env("SHEAF_TOKEN", TOKEN).env("SHEAF_CACHE", folder.path());
        command
    };
    for refusal in refusals(&cluster, other) {
        assert!(matches!(builds(&refusal)[..], [one, other] if one != other), "{refusal}");
    }
}

#[test]
fn without_the_variable_the_token_is_in_a_file_that_only_its_owner_reads() {
    let home = TempDir::new().unwrap();
    let at_home = |arguments: &[&str]| {
        let mut command = command(arguments);
        command.env_remove("SHEAF_TOKEN").env("XDG_CONFIG_HOME", home.path());
        command
    };
    let (_scheduler, url) = Process::serve(&mut at_home(&["scheduler", "--port", "0"]));
    let (file, worker) = (home.path().join("sheaf/token"), ["worker", "--scheduler", &url]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Process::serve(&mut at_home(&worker));
    Process::serve(command(&worker).env("SHEAF_TOKEN", std::fs::read_to_string(&file).unwrap()));

    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    let refusal = Ran::from(at_home(&worker).output().unwrap()).err;
    assert!(refusal.contains("give it mode 600"), "{refusal}");
}
