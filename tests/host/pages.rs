//! `/pages/{name}`.

use serde_json::json;

use crate::support::*;

fn publisher() -> Host {
    let steps = "
  - id: publish
    run: page.publish
    with:
      name: sales
      template: <p>{{ text }}</p>
      data: {text: '${trigger.body.text}'}
      public: ${trigger.body.public}
  - {id: reply, run: http.reply, with: {body: '${prev.path}'}}";
    Home::new().playbook(&on_route("publish", steps)).serve()
}

fn publish(host: &Host, text: &str, public: bool) -> String {
    host.post("publish", json!({"text": text, "public": public})).expect(200).text
}

#[test]
fn a_public_page_is_shown_to_anyone_in_a_sandbox() {
    let host = publisher();
    let path = publish(&host, "<b>é", true);
    for caller in [host.on_edge(), host.on_gateway()] {
        let page = caller.get(&path, "").expect(200);
        assert_eq!(page.text, "<p>&lt;b&gt;é</p>");
        assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
        let policy = page.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("sandbox") && !policy.contains("allow-same-origin"), "{policy}");
        caller.request(reqwest::Method::GET, &path, "").header("host", "other.test").submit().expect(403);
    }
}

#[test]
fn a_private_page_takes_any_credential_and_looks_missing_without_one() {
    let host = publisher();
    publish(&host, "open", true);
    let path = publish(&host, "closed", false);
    let host = host.stop().serve();
    for caller in [host.on_edge(), host.on_gateway()] {
        for file in ["edge.credential", "mcp-deploy.credential", "admin.credential"] {
            let page = caller.get(&path, &host.credential(file)).expect(200);
            assert_eq!((&*page.text, page.headers["cache-control"].to_str().unwrap()), ("<p>closed</p>", "no-store"));
        }
        for credential in ["", "edge:wrong"] {
            let [private, missing] = [&path, "/pages/missing"].map(|path| caller.get(path, credential).expect(401));
            assert_eq!((private.text, private.headers.len()), (missing.text, missing.headers.len()));
        }
        for missing in ["/pages/missing", "/pages/..%2Fsecrets%2Fhost.key"] {
            caller.get(missing, &host.credential("edge.credential")).refused(404, &["no page"]);
        }
    }
}
