//! `check` on a repository that kustomize must render.

use rayon::prelude::*;
use serde_json::json;

use crate::commands::{measure, run, secret};
use crate::figure::rounds;
use crate::support::repo::Repo;
use crate::support::tool;
use crate::{ROUNDS, row, seconds};

/// Each root is an overlay with a KamusSecret and a patch, on a base with a Deployment and a Service. A
/// Flux Kustomization deploys it.
fn repo_of(roots: usize) -> Repo {
    let repo = Repo::new();
    let sealed = repo.seal("", secret()).ok();
    let head = |version: &str, kind: &str, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "api"}, "spec": spec});
    let container =
        json!({"name": "api", "image": "api:1", "envFrom": [{"secretRef": {"name": "db"}}]});
    let files = [
        (
            "base/api.yaml",
            head(
                "apps/v1",
                "Deployment",
                json!({"template": {"spec": {"containers": [container]}}}),
            ),
        ),
        ("base/service.yaml", head("v1", "Service", json!({"ports": [{"port": 80}]}))),
        ("base/kustomization.yaml", json!({"resources": ["api.yaml", "service.yaml"]})),
        ("prod/replicas.yaml", head("apps/v1", "Deployment", json!({"replicas": 2}))),
        (
            "prod/kustomization.yaml",
            json!({"namespace": "shop", "resources": ["../base", "db.yaml"], "patches": [{"path": "replicas.yaml"}]}),
        ),
    ];
    for number in 0..roots {
        for (name, content) in &files {
            repo.folder
                .write(&format!("apps/{number}/{name}"), serde_saphyr::to_string(content).unwrap());
        }
        repo.folder.write(&format!("apps/{number}/prod/db.yaml"), &sealed);
        let flux = head(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            json!({"path": format!("./apps/{number}/prod")}),
        );
        repo.folder.write(&format!("cluster/{number}.yaml"), flux.to_string());
    }
    repo.commit();
    repo
}

pub fn rendering() {
    let [small, large] = [200, 2000].map(repo_of);
    let two = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let build = |number| {
        let mut kustomize = tool("kustomize");
        kustomize.arg("build").arg(small.folder.path(&format!("apps/{number}/prod")));
        run(kustomize);
    };
    let [ours, theirs, ratio] = rounds(ROUNDS, || {
        let [ours, _] = measure(small.command("check . --strict"));
        let theirs = seconds(|| two.install(|| (0..200).into_par_iter().for_each(build)));
        [ours, theirs, ours / theirs]
    });
    row(
        "`kamus check` on 200 roots, against building them with kustomize, two at a time",
        format!("{ours:.1} s against {theirs:.1} s: {}", ratio.times()),
        "1.3×",
        ratio.median() <= 1.3,
    );

    let [time, growth, before, after, one, share] = rounds(3, || {
        let [few, many] = [&small, &large].map(|repo| measure(repo.command("check . --strict")));
        let [one, _] = measure(large.command("check apps/7/prod/db.yaml --strict"));
        [many[0], many[0] / few[0], few[1], many[1], one, 100.0 * one / many[0]]
    });
    row(
        "The same on 2,000 roots, against 200",
        format!("{time:.0} s: {}; {before:.1} and {after:.1} MiB", growth.times()),
        "11×; +2 MiB",
        growth.median() <= 11.0 && after.median() - before.median() <= 2.0,
    );
    row(
        "`kamus check` of one file among those 2,000 roots",
        format!("{one:.2} s: {share:.1}% of the whole"),
        "5%",
        share.median() <= 5.0,
    );
}
