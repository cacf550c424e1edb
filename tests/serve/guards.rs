//! What a server refuses, and how it bears clients that misbehave.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::process::Command;

use super::*;
use crate::harness::wait_until;

/// The bytes that `submit` sends for a pipeline, for a test to send in its own way.
fn request_for(folder: &Path, pipeline: &str) -> Vec<u8> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = submit(&listener.local_addr().unwrap().to_string(), folder, (pipeline, &["-"]));
    let (mut connection, mut request) = (listener.accept().unwrap().0, Vec::new());
    while !request.ends_with(b"}") {
        let mut chunk = [0; 4096];
        let length = connection.read(&mut chunk).unwrap();
        request.extend(&chunk[..length]);
    }
    drop(connection);
    assert!(ended(client).err.contains("lost the server"));
    request
}

impl Server {
    fn send(&self, request: &[u8]) -> TcpStream {
        let mut connection = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        connection.write_all(request).unwrap();
        connection
    }
}

fn status_line(connection: &TcpStream) -> String {
    BufReader::new(connection).lines().next().unwrap().unwrap()
}

#[test]
fn no_path_leads_out_of_the_root() {
    let outside = data();
    let (out, inside) = (outside.path(), outside.path().join("root"));
    fs::create_dir_all(inside.join("parts")).unwrap();
    fs::copy(out.join("iris.csv"), inside.join("iris.csv")).unwrap();
    symlink(out, inside.join("up")).unwrap();
    symlink(out.join("iris.csv"), inside.join("parts/link.csv")).unwrap();
    symlink("iris.csv", inside.join("own.csv")).unwrap();
    let (table, model) = ("read('iris.csv')", "read('iris.csv') | target(target)");
    sheaf(out, &["run", "-"], &format!("{model} | knn | fit | save('m.model')")).ok();
    let before = fs::read(out.join("iris.csv")).unwrap();

    let server = Server::start(&inside, &["--window", "0"]);
    let reads = ["../iris.csv", "../none.csv", "up/iris.csv", "parts", "*/*.csv", "../*.csv"];
    let writes = ["../new.csv", "up/new.csv", "parts/link.csv", "../made/../root/new.csv"];
    let mut refused: Vec<_> = reads.iter().map(|path| format!("read('{path}')")).collect();
    refused.extend(writes.iter().map(|path| format!("{table} | write('{path}')")));
    refused.extend([
        format!("read('{}')", out.join("iris.csv").display()),
        format!("{table} | write('/dev/stdout')"),
        format!("{table} | predict('../m.model')"),
        format!("{table} | union(read(sweep('iris.csv', '../iris.csv')))"),
        format!("{model} | holdout(read('../iris.csv')) | knn | score(accuracy)"),
        format!("{model} | knn | fit | save('../new.model')"),
        "load('up/m.model') | inspect".into(),
    ]);
    for pipeline in refused {
        let ran = server.run(&inside, &pipeline);
        assert!(ran.status == 2 && ran.err.contains("outside the server's root"), "{pipeline}");
    }
    assert_eq!(fs::read_dir(out).unwrap().count(), 4);
    assert_eq!(fs::read(out.join("iris.csv")).unwrap(), before);

    let absolute = inside.join("iris.csv");
    for path in ["own.csv", "parts/../iris.csv", "i*.csv", absolute.to_str().unwrap()] {
        assert_eq!(server.run(&inside, &COUNT.replace("iris.csv", path)).ok(), "rows\n150\n");
    }
    server.run(&inside, &format!("{table} | write('new/folder/t.csv')")).ok();
}

#[test]
fn a_url_is_outside_any_root() {
    let folder = TempDir::new().unwrap();
    assert!(sheaf_files::Root::new(folder.path()).unwrap().admit("s3://bucket/t.csv").is_err());
}

#[test]
fn nothing_runs_without_the_token() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "0"]);
    assert!(server.url.starts_with("http://127.0.0.1:"));
    fs::write(folder.path().join("p.sheaf"), format!("{COUNT} | write('out.csv')")).unwrap();
    let mut client = command(&["submit", "p.sheaf", "--server", &server.url]);
    let ran: Ran =
        client.env("SHEAF_TOKEN", "another").current_dir(&folder).output().unwrap().into();
    assert!(ran.status == 1 && ran.err.contains("the token is wrong"), "{}", ran.err);
    assert!(!folder.path().join("out.csv").exists());
    assert!(status_line(&server.send(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")).contains("401"));
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let (folder, proxy) = (data(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::start(folder.path(), &["--window", "0"]);
    fs::write(folder.path().join("p.sheaf"), COUNT).unwrap();
    let mut client = assert_cmd::Command::from(command(&["submit", "p.sheaf"]));
    client.args(["--server", &server.url]).env_remove("no_proxy").env_remove("NO_PROXY");
    client.env("http_proxy", format!("http://{}", proxy.local_addr().unwrap()));
    client.timeout(std::time::Duration::from_secs(60)).current_dir(&folder);
    client.assert().success().stdout("rows\n150\n");
}

#[test]
fn two_hundred_at_once_are_each_answered_or_told_that_the_queue_is_full() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "1s", "--queue", "8"]);
    let request = request_for(folder.path(), COUNT);
    let connections: Vec<_> = (0..200).map(|_| server.send(&request)).collect();
    let lines: Vec<_> = connections.iter().map(status_line).collect();
    let count = |status| lines.iter().filter(|line| line.contains(status)).count();
    assert!(count("200") >= 8 && count("503") > 0 && count("200") + count("503") == 200);
    assert_eq!(server.run(folder.path(), COUNT).ok(), "rows\n150\n");
}

#[test]
fn a_client_that_leaves_or_stops_reading_holds_up_no_other() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "300ms", "--queue", "4"]);
    let wide = "read('digits.csv') | derive(text: repeat('x', 20000))";
    let request = request_for(folder.path(), wide);
    let stalled = server.send(&request);
    drop(server.send(&request));
    let _half_sent = server.send(&request[..request.len() - 5]);
    assert_eq!(server.run(folder.path(), COUNT).ok(), "rows\n150\n");
    assert!(status_line(&stalled).contains("200"));
    assert_eq!(server.run(folder.path(), COUNT).ok(), "rows\n150\n");
}

#[test]
fn a_plan_that_nobody_waits_for_is_cancelled() {
    let cluster = Cluster::start(&["1"]);
    for options in [&[][..], &cluster.options()] {
        let folder = data();
        let server = Server::start(folder.path(), &[&["--window", "0"], options].concat());
        let endless = SVM.replace("folds(3)", "folds(5, repeats: 400)");
        let endless = endless.replace("epochs: 1", "epochs: 1000");
        let pipeline = format!("read('iris.csv') | write('started.csv')\n{endless}");
        let connection = server.send(&request_for(folder.path(), &pipeline));
        wait_until(|| folder.path().join("started.csv").exists());
        drop(connection);
        assert_eq!(server.run(folder.path(), COUNT).ok(), "rows\n150\n");
    }
}

#[test]
fn what_is_sent_and_what_is_printed_are_bounded() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "0", "--max-output", "1MB"]);
    fs::write(folder.path().join("long.sheaf"), "#".repeat(9_000_000)).unwrap();
    let ran = ended(submit(&server.url, folder.path(), ("", &["long.sheaf", "long.sheaf"])));
    assert!(ran.status == 1 && ran.err.contains("at most 16 MB"), "{}", ran.err);

    fs::write(folder.path().join("long.csv"), format!("x\n{}", "1\n".repeat(200_000))).unwrap();
    let ran = server.run(folder.path(), "read('long.csv')");
    assert!(ran.status == 1 && ran.err.contains("`--max-output` of 1 MB"), "{}", ran.err);
}

#[test]
fn a_server_that_is_told_to_stop_answers_its_queue_first() {
    let folder = data();
    let mut server = Server::start(folder.path(), &["--window", "1h"]);
    let waiting = server.send(&request_for(folder.path(), COUNT));
    // One thread takes connections in turn, so it has the first by the time it answers this.
    status_line(&server.send(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"));
    Command::new("kill").arg(server.process.0.id().to_string()).status().unwrap();
    assert!(status_line(&waiting).contains("200"));
    assert_eq!(server.process.0.wait().unwrap().code(), Some(0));
}
