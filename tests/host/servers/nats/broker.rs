//! Real NATS nodes on loopback, and a plain client to look at them with.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_nats::jetstream::{self, Context};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::Worker;
use crate::servers::exported;
use crate::support::{Home, Process, eventually};

pub struct Broker {
    nodes: Vec<Option<Process>>,
    ports: Vec<u16>,
    pub folder: TempDir,
    runtime: Runtime,
}

impl Broker {
    pub fn single() -> Self {
        Self::new(1, "")
    }

    /// `more` goes into each node's configuration.
    pub fn new(size: usize, more: &str) -> Self {
        let reserved: Vec<_> = (0..size * 2).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let mut ports: Vec<_> = reserved.into_iter().map(|socket| socket.local_addr().unwrap().port()).collect();
        let (routes, folder) = (ports.split_off(size), TempDir::new().unwrap());
        let peers: Vec<_> = routes.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
        for (node, (port, route)) in ports.iter().zip(&routes).enumerate() {
            let store = folder.path().join(format!("n{node}"));
            let mut config =
                format!("server_name: n{node}\nlisten: 127.0.0.1:{port}\njetstream {{store_dir: {store:?}}}\n");
            if size > 1 {
                config += &format!("cluster {{name: test, listen: 127.0.0.1:{route}, routes: {peers:?}}}\n");
            }
            std::fs::write(store.with_extension("conf"), config + more).unwrap();
        }
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let mut broker = Self { nodes: ports.iter().map(|_| None).collect(), ports, folder, runtime };
        (0..size).for_each(|node| broker.start(node));
        broker
    }

    pub fn start(&mut self, node: usize) {
        let mut command = Command::new(exported("TEST_NATS_SERVER"));
        command.arg("-c").arg(self.folder.path().join(format!("n{node}.conf"))).stderr(Stdio::null());
        self.nodes[node] = Some(Process(command.spawn().unwrap()));
        eventually("the broker to listen", || TcpStream::connect(("127.0.0.1", self.ports[node])).ok());
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    pub fn url(&self) -> String {
        self.ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    /// `more` goes under `[nats]`.
    pub fn settings(&self, more: &str) -> String {
        format!("[nats]\nurl = '{}'\n{more}\n", self.url())
    }

    pub fn home(&self, more: &str) -> Home {
        Home::new().settings(&self.settings(more))
    }

    /// In a home that it creates.
    pub fn worker(&self, flags: &[&str]) -> Worker {
        let home = Home::absent();
        std::fs::create_dir(home.path("")).unwrap();
        Worker::start(&home, &self.url(), flags)
    }

    pub fn with<T>(&self, work: impl AsyncFnOnce(Context) -> T) -> T {
        let nodes: Vec<_> = self.url().split(',').map(String::from).collect();
        self.runtime.block_on(async { work(jetstream::new(async_nats::connect(nodes).await.unwrap())).await })
    }

    /// Gathers all that crosses the broker from now on.
    pub fn overhear(&self) -> Arc<Mutex<String>> {
        let heard = Arc::<Mutex<String>>::default();
        let gathered = heard.clone();
        self.with(async |context| {
            let mut messages = context.client().subscribe(">").await.unwrap();
            // An answer shows that the broker has the subscription.
            context.stream_names().next().await;
            tokio::spawn(async move {
                while let Some(message) = messages.next().await {
                    *gathered.lock() += &String::from_utf8_lossy(&message.payload);
                }
            });
        });
        heard
    }

    /// Stores a message, once a stream takes its subject.
    pub fn inject(&self, subject: &str, payload: &'static str) {
        let publish =
            async |context: Context| context.publish(subject.to_owned(), payload.into()).await.ok()?.await.ok();
        eventually("a stream for the subject", || self.with(publish));
    }

    /// The subject, the part and the `seq` of each message in a host's mirror.
    pub fn mirrored(&self, host: &str) -> Vec<(String, String, i64)> {
        let name = format!("FACTLINE_FACTS_{host}");
        let read = async |context: Context| {
            let (stream, mut all) = (context.get_stream(&name).await.ok()?, Vec::new());
            let state = &stream.cached_info().state;
            for position in state.first_sequence..=state.last_sequence {
                let message = stream.get_raw_message(position).await.ok()?;
                let header = |name: &str| message.headers.get(name).unwrap().to_string();
                all.push((
                    message.subject.to_string(),
                    header("Factline-Part"),
                    header("Factline-Seq").parse().unwrap(),
                ));
            }
            Some(all)
        };
        eventually("the mirror", || self.with(read))
    }

    /// Whether any file of any node holds `text`.
    pub fn stores(&self, text: &str) -> bool {
        Command::new("grep").args(["-rqF", text]).arg(self.folder.path()).status().unwrap().success()
    }

    /// None while there is no such stream, or it has no leader.
    pub fn stream(&self, name: &str) -> Option<jetstream::stream::Info> {
        self.with(async |context| Some(context.get_stream(name).await.ok()?.cached_info().clone()))
    }
}
