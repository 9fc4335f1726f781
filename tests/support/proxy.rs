//! An HTTP proxy before the real API server, for replies that it gives only by chance.

use serde_json::json;

use super::Tenant;
use super::fake::{Answer, Fake, Received};

/// The tenant's later controllers go through it. `fault` may give a status to answer with.
pub fn api_proxy(
    tenant: &Tenant,
    fault: impl Fn(&Received) -> Option<u16> + Send + Sync + 'static,
) -> Fake {
    let (plane, token) =
        (tenant.plane.clone(), tenant.plane.token("kamus", "kamus-controller", &[]));
    let proxy = Fake::start(move |request| {
        let is_watch = request.path.contains("watch=true");
        if let Some(code) = fault(request) {
            let status = json!({"kind": "Status", "status": "Failure", "code": code});
            return if is_watch {
                Answer::new(200, json!({"type": "ERROR", "object": status}))
            } else {
                let headers = Vec::from_iter((code == 429).then(|| ("retry-after", "1".into())));
                Answer::With { status: code, headers, body: status.to_string() }
            };
        }
        // Replies are passed on whole, so each watch is a short one.
        let url = format!(
            "{}{}",
            plane.url,
            request.path.replace("timeoutSeconds=25", "timeoutSeconds=1")
        );
        let mut forwarded = plane.client.request(request.method.clone(), url).bearer_auth(&token);
        for name in ["accept", "content-type"] {
            forwarded = forwarded.header(name, request.header(name));
        }
        let reply = forwarded
            .body(request.body.clone())
            .send()
            .and_then(|reply| Ok((reply.status(), reply.text()?)));
        reply.map_or(Answer::Never, |(status, body)| Answer::new(status.as_u16(), body))
    });
    tenant.folder.write(
        "kubeconfig",
        tenant.folder.read("kubeconfig").replace(&tenant.plane.url, &proxy.url),
    );
    proxy
}
