//! `[traces]`, and the `OTEL_*` variables that fill in what it leaves out.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::error::{Fault, refuse_if};
use super::expand::{Scope, Variables};
use super::value::{FromText, Text};
use super::{layers, upstream, validate};

const PATH: &str = "/v1/traces";

#[derive(Debug, Clone, PartialEq)]
pub struct Traces {
    /// With its whole path.
    pub endpoint: Url,
    /// Every value is marked sensitive.
    pub headers: HeaderMap,
    pub ca_file: Option<PathBuf>,
    /// What describes this process, with `service.name`.
    pub resource: BTreeMap<String, String>,
    /// The share of traces that is recorded.
    pub sample: f64,
    /// Whether a caller's own decision goes before `sample`.
    pub follow_parent: bool,
    pub max_queue: usize,
    pub interval: Duration,
    /// For one batch, with its retries.
    pub timeout: Duration,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    endpoint: Option<Text<Url>>,
    headers: BTreeMap<String, Text<String>>,
    ca_file: Option<PathBuf>,
    service_name: Option<Text<String>>,
    resource: BTreeMap<String, Text<String>>,
    sample: Option<f64>,
    follow_parent: Option<bool>,
    max_queue: Option<usize>,
    interval: Option<Text<Duration>>,
    timeout: Option<Text<Duration>>,
}

/// Absent where nothing is exported. Variables that had to be ignored are added to `notes`.
pub(super) fn read(table: Value, scope: Scope<'_>, notes: &mut Vec<String>) -> Result<Option<Traces>, Fault> {
    let written: Written = layers::read(table, scope)?;
    let message = "must be from 0 to 1, such as 0.1 for a tenth of the traces";
    refuse_if(written.sample.is_some_and(|share| !is_share(&share)), &["sample"], message)?;
    validate::within(&["max_queue"], written.max_queue.unwrap_or(1), 1..=validate::MAX_COUNT)?;

    let mut otel = Otel { variables: scope.variables, notes };
    if otel.find(&["OTEL_SDK_DISABLED"]).is_some_and(|(_, text)| text.eq_ignore_ascii_case("true")) {
        return Ok(None);
    }
    let endpoint = written.endpoint.map(|Text(url)| if url.path() == "/" { under(url) } else { url });
    let Some(mut endpoint) = endpoint.or_else(|| otel.endpoint()) else { return Ok(None) };

    let headers = if written.headers.is_empty() {
        let names = ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
        let is_valid = |given: &Pairs| upstream::headers(&mut endpoint.clone(), given).is_ok();
        otel.get(&names, PAIRS, |text| pairs(text).filter(is_valid)).unwrap_or_default()
    } else {
        written.headers
    };
    let described = otel.get(&["OTEL_RESOURCE_ATTRIBUTES"], PAIRS, pairs).into_iter().flatten();
    let name = |name| ("service.name".to_owned(), name);
    let resource = [name(Text("toolcrib".to_owned()))]
        .into_iter()
        .chain(described)
        .chain(otel.find(&["OTEL_SERVICE_NAME"]).map(|(_, text)| name(Text(text.to_owned()))))
        .chain(written.resource)
        .chain(written.service_name.map(name));
    let (sample, follow_parent) = otel.sampler();
    let roots = otel.find(&["OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "OTEL_EXPORTER_OTLP_CERTIFICATE"]);
    let max_queue = otel.get(&["OTEL_BSP_MAX_QUEUE_SIZE"], "a whole number above 0", |text| {
        text.parse().ok().filter(|size| (1..=validate::MAX_COUNT).contains(size))
    });
    let interval = otel.milliseconds(&["OTEL_BSP_SCHEDULE_DELAY"]);
    let timeout = otel.milliseconds(&["OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT"]);
    Ok(Some(Traces {
        headers: upstream::headers(&mut endpoint, &headers)?,
        endpoint,
        ca_file: written.ca_file.map(|path| scope.path(path)).or(roots.map(|(_, path)| path.into())),
        resource: resource.map(|(key, Text(value))| (key, value)).collect(),
        sample: written.sample.unwrap_or(sample),
        follow_parent: written.follow_parent.unwrap_or(follow_parent),
        max_queue: written.max_queue.or(max_queue).unwrap_or(8192),
        interval: written.interval.map(|given| given.0).or(interval).unwrap_or(Duration::from_secs(1)),
        timeout: written.timeout.map(|given| given.0).or(timeout).unwrap_or(Duration::from_secs(10)),
    }))
}

/// These variables are often inherited and meant for another program, so a bad one never stops the gateway.
struct Otel<'a> {
    variables: &'a Variables,
    notes: &'a mut Vec<String>,
}

impl<'a> Otel<'a> {
    fn endpoint(&mut self) -> Option<Url> {
        let exporters = self.find(&["OTEL_TRACES_EXPORTER"]).map_or("otlp", |(_, text)| text);
        exporters.split(',').find(|name| name.trim().eq_ignore_ascii_case("otlp"))?;
        let mut url = |name| self.get(&[name], Url::EXPECTED, Url::from_text);
        let endpoint = url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or_else(|| url("OTEL_EXPORTER_OTLP_ENDPOINT").map(under))?;
        match self.find(&["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"]) {
            Some((name, protocol)) if !protocol.eq_ignore_ascii_case("http/protobuf") => {
                self.notes.push(format!("{name}: only http/protobuf is spoken, so no spans are exported"));
                None
            }
            _ => Some(endpoint),
        }
    }

    /// The share, and whether a parent is followed.
    fn sampler(&mut self) -> (f64, bool) {
        let expected = "always_on, always_off or traceidratio, with or without parentbased_ before it";
        let sampler = self.get(&["OTEL_TRACES_SAMPLER"], expected, |text| {
            let text = text.to_ascii_lowercase();
            let root = text.strip_prefix("parentbased_");
            let share = match root.unwrap_or(&text) {
                "always_on" => Some(1.0),
                "always_off" => Some(0.0),
                "traceidratio" => None,
                _ => return None,
            };
            Some((share, root.is_some()))
        });
        let (share, follows) = sampler.unwrap_or((Some(1.0), true));
        let ratio = |text: &str| text.parse().ok().filter(is_share);
        let share = share.or_else(|| self.get(&["OTEL_TRACES_SAMPLER_ARG"], "a number from 0 to 1", ratio));
        (share.unwrap_or(1.0), follows)
    }

    fn milliseconds(&mut self, names: &[&'static str]) -> Option<Duration> {
        self.get(names, "a number of milliseconds above 0", |text| Duration::from_text(&format!("{text}ms")))
    }

    fn get<T>(
        &mut self,
        names: &[&'static str],
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let (name, text) = self.find(names)?;
        let value = parse(text);
        if value.is_none() {
            self.notes.push(format!("{name}: expected {expected}, so it is ignored"));
        }
        value
    }

    /// The first of `names` that is not empty, with its text.
    fn find(&self, names: &[&'static str]) -> Option<(&'static str, &'a str)> {
        let mut set = names.iter().filter_map(|&name| Some((name, self.variables.get(name)?.trim())));
        set.find(|(_, text)| !text.is_empty())
    }
}

type Pairs = BTreeMap<String, Text<String>>;
const PAIRS: &str = "a list such as name=value,other=two%20words";

fn pairs(text: &str) -> Option<Pairs> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let each = text.split(',').filter(|pair| !pair.trim().is_empty()).map(|pair| pair.split_once('='));
    each.map(|pair| Some((decode(pair?.0)?, Text(decode(pair?.1)?)))).collect()
}

/// Where the collector at `base` takes spans.
fn under(mut base: Url) -> Url {
    base.set_path(&format!("{}{PATH}", base.path().trim_end_matches('/')));
    base
}

fn is_share(share: &f64) -> bool {
    (0.0..=1.0).contains(share)
}
