//! Objects for the tests of decisions. The workload is `shop/api`.

use serde_json::{Value, json};

use super::digester::Digester;
use super::record::Lookup;
use super::spec::WorkloadSpec;
use crate::cluster::SourceData;
use crate::types::secret::Plaintext;

pub fn digester() -> Digester {
    Digester::new(&[0; 32]).unwrap()
}

pub fn workload(annotations: Value, pod: Value) -> WorkloadSpec {
    let metadata =
        json!({"namespace": "shop", "name": "api", "uid": "uid", "annotations": annotations});
    let spec = json!({"template": {"spec": pod}});
    WorkloadSpec::new(serde_json::from_value(metadata).unwrap(), &spec)
}

pub fn found(values: &[(&str, &str)]) -> Lookup {
    let data = values.iter().map(|(key, value)| (key.to_string(), Plaintext::new(*value)));
    Lookup::Found(SourceData { data: data.collect(), ..SourceData::default() })
}
