use std::net::{IpAddr, SocketAddr};

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Certificate, Method};
use serde_json::json;

use super::{Answer, Host, Submit};

/// A client of one listener. It trusts `edge.pem` and nothing else.
pub struct Caller {
    pub url: String,
    client: Client,
}

impl Host {
    pub fn on_edge(&self) -> Caller {
        self.caller(self.edge.as_ref().expect("an edge"), "127.0.0.1")
    }

    pub fn on_gateway(&self) -> Caller {
        self.caller(&self.gateway, "127.0.0.1")
    }

    /// Calls the edge by a name, which leads to loopback with no lookup.
    pub fn on_edge_as(&self, name: &str) -> Caller {
        self.caller(&self.on_edge().url.replace("127.0.0.1", name), "127.0.0.1")
    }

    /// Calls from the loopback address `from`.
    pub fn caller(&self, url: &str, from: &str) -> Caller {
        let pinned = Certificate::from_pem_bundle(self.read("edge.pem").as_bytes()).unwrap();
        let name = reqwest::Url::parse(url).unwrap().host_str().unwrap().to_owned();
        let client = super::host::client()
            .tls_certs_only(pinned)
            .resolve(&name, SocketAddr::from(([127, 0, 0, 1], 0)))
            .local_address(from.parse::<IpAddr>().unwrap());
        Caller { url: url.to_owned(), client: client.build().unwrap() }
    }
}

impl Caller {
    /// `credential` is `user:password`, or empty for none.
    pub fn request(&self, method: Method, path: &str, credential: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match credential.split_once(':') {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str, credential: &str) -> Answer {
        self.request(Method::GET, path, credential).submit()
    }

    /// MCP's `tools/list`.
    pub fn list_tools(&self, credential: &str) -> RequestBuilder {
        self.request(Method::POST, "/mcp", credential)
            .header("accept", "application/json, text/event-stream")
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    }

    #[track_caller]
    pub fn sign_in(&self, credential: &str) -> Answer {
        self.list_tools(credential).submit()
    }
}
