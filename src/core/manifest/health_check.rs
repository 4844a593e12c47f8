//! A MachineConfiguration's `healthChecks`. The fields are those of a pod's probes.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use http::{HeaderName, HeaderValue, Uri};

use super::{metadata::valid_name, selector};
use crate::{
    base::Diagnostics,
    model::{HealthCheck, Origin, Selector, Test},
    yaml::{Field, Fields, Shape},
};

const MOST_CHECKS: usize = 32;
const DEFAULT_TIMEOUT_SECONDS: u32 = 5;
const LONGEST_TIMEOUT_SECONDS: u32 = 300;
const DEFAULT_HOST: &str = "127.0.0.1";
const SCHEMES: [(&str, &str); 2] = [("HTTP", "http"), ("HTTPS", "https")];

type ReadTest = fn(&Field, &mut Diagnostics) -> Option<Test>;
const TESTS: [(&str, ReadTest); 4] = [
    ("exec", exec),
    ("httpGet", http_get),
    ("tcpSocket", tcp_socket),
    ("podsReady", pods_ready),
];

pub fn shape() -> Shape {
    let timeout = Shape::int32("How long one run of the check may take. The default is 5.")
        .min(1)
        .max(LONGEST_TIMEOUT_SECONDS as usize);
    let command = Shape::strings("The program, and then its arguments.")
        .min(1)
        .rule(
            "size(self) == 0 || self[0] != ''",
            "the first item must name a program",
        );
    let exec = Shape::map(
        "Passes if the command exits with 0. It runs on the node, as root, and with no shell.",
    )
    .required("command", command);
    let tcp_socket = address_shape("Passes if the port accepts a connection.");
    let pods_ready = Shape::map(
        "Passes if the node has at least one of these pods, and all that it has are Ready.",
    )
    .required("namespace", dns_name_shape("The pods' namespace."))
    .required("selector", selector::shape("Picks the pods by label."));
    let check = Shape::map("")
        .required("name", dns_name_shape("Names the check in reports."))
        .optional("timeoutSeconds", timeout)
        .optional("exec", exec)
        .optional("httpGet", http_get_shape())
        .optional("tcpSocket", tcp_socket)
        .optional("podsReady", pods_ready)
        .rule(
            "[has(self.exec), has(self.httpGet), has(self.tcpSocket), has(self.podsReady)].exists_one(given, given)",
            "a health check needs exactly one of exec, httpGet, tcpSocket and podsReady",
        );
    let description = "What must still work on a node after a change. A check that passed before and fails \
                       afterwards rolls it back.";
    Shape::list(description, check)
        .max(MOST_CHECKS)
        .keyed_by("name")
}

fn http_get_shape() -> Shape {
    let header = Shape::map("")
        .required("name", Shape::string("The header's name."))
        .required("value", Shape::string("The header's value."));
    address_shape("Passes on a status from 200 to 399. The server's certificate is not checked.")
        .optional("scheme", Shape::one_of("The default is HTTP.", &SCHEMES))
        .optional("path", Shape::string("The default is `/`."))
        .optional("httpHeaders", Shape::list("Headers to send.", header))
}

fn address_shape(description: &'static str) -> Shape {
    let host = Shape::string("A name or an IP address. The default is 127.0.0.1.");
    Shape::map(description)
        .optional("host", host.max(253).pattern("^[-0-9A-Za-z.:]+$"))
        .required("port", Shape::int32("The port's number.").min(1).max(65535))
}

fn dns_name_shape(description: &'static str) -> Shape {
    Shape::string(description)
        .max(253)
        .pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
}

pub fn read(
    spec: &mut Fields,
    object: &str,
    found: &mut Diagnostics,
) -> Vec<(String, HealthCheck)> {
    let items = spec.list("healthChecks", found);
    if let Some(excess) = items.get(MOST_CHECKS) {
        found.push(
            excess
                .error(format!("is over the limit of {MOST_CHECKS} health checks"))
                .help("remove some"),
        );
    }
    items
        .iter()
        .filter_map(|item| check(item, object, found))
        .collect()
}

fn check(item: &Field, object: &str, found: &mut Diagnostics) -> Option<(String, HealthCheck)> {
    let mut fields = item.map(found)?;
    let name = fields
        .require("name", found)
        .and_then(|field| dns_name(&field, found));
    let seconds = match fields.filled("timeoutSeconds") {
        Some(field) => at_least_one(&field, LONGEST_TIMEOUT_SECONDS, found),
        None => Some(DEFAULT_TIMEOUT_SECONDS),
    };
    let given = Vec::from_iter(
        TESTS
            .iter()
            .filter_map(|(key, read)| Some((fields.filled(key)?, read))),
    );
    fields.finish_allowing_blanks(found);
    let [(field, read)] = given.as_slice() else {
        let remedy = "give one of `exec`, `httpGet`, `tcpSocket` and `podsReady`";
        found.push(
            item.error(format!("has {} tests", given.len()))
                .help(remedy),
        );
        return None;
    };
    let check = HealthCheck {
        test: read(field, found)?,
        timeout: Duration::from_secs(seconds?.into()),
        origin: Origin {
            object: object.to_owned(),
            place: Some(item.node.place.clone()),
        },
    };
    Some((name?, check))
}

fn exec(field: &Field, found: &mut Diagnostics) -> Option<Test> {
    let mut fields = field.map(found)?;
    let command = fields.require("command", found);
    fields.finish_allowing_blanks(found);
    let command = command?;
    if command.node.as_str().is_some() {
        let remedy = "write a list, such as [/bin/sh, -c, \"your command\"]";
        found.push(command.error("is not run by a shell").help(remedy));
        return None;
    }
    let words = command.list(found);
    let words = Vec::from_iter(
        words
            .iter()
            .map(|word| word.string(found).map(str::to_owned)),
    );
    let words: Vec<_> = words.into_iter().collect::<Option<_>>()?;
    if words.first().is_none_or(String::is_empty) {
        found.push(
            command
                .error("names no program")
                .help("list the program, and then its arguments"),
        );
        return None;
    }
    Some(Test::Exec(words))
}

fn http_get(field: &Field, found: &mut Diagnostics) -> Option<Test> {
    let mut fields = field.map(found)?;
    let address = address(&mut fields, found);
    let scheme = match fields.filled("scheme") {
        Some(field) => field.one_of(&SCHEMES, found),
        None => Some("http"),
    };
    let path_field = fields.filled("path");
    let path = path_field
        .as_ref()
        .map_or(Some(""), |field| field.string(found));
    let mut headers = BTreeMap::new();
    for field in fields.list("httpHeaders", found) {
        headers.extend(header(&field, found));
    }
    fields.finish_allowing_blanks(found);

    let Address { host, port } = address?;
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let url = format!(
        "{}://{host}:{port}/{}",
        scheme?,
        path?.trim_start_matches('/')
    );
    if url.parse::<Uri>().is_err() {
        let remedy = "percent-encode spaces and other special characters";
        found.push(
            path_field
                .as_ref()
                .unwrap_or(field)
                .error("is not the path of a URL")
                .help(remedy),
        );
        return None;
    }
    Some(Test::HttpGet { url, headers })
}

fn header(field: &Field, found: &mut Diagnostics) -> Option<(String, String)> {
    let mut fields = field.map(found)?;
    let name = fields
        .require("name", found)
        .and_then(|field| field.string(found));
    let value = fields
        .require("value", found)
        .and_then(|field| field.string(found));
    fields.finish(found);
    let (name, value) = name.zip(value)?;
    if name.parse::<HeaderName>().is_err() || value.parse::<HeaderValue>().is_err() {
        let remedy = "a name has no spaces or colons, and a value is one line";
        found.push(field.error("is not an HTTP header").help(remedy));
        return None;
    }
    Some((name.to_owned(), value.to_owned()))
}

fn tcp_socket(field: &Field, found: &mut Diagnostics) -> Option<Test> {
    let mut fields = field.map(found)?;
    let address = address(&mut fields, found);
    fields.finish_allowing_blanks(found);
    let Address { host, port } = address?;
    Some(Test::TcpSocket { host, port })
}

fn pods_ready(field: &Field, found: &mut Diagnostics) -> Option<Test> {
    let mut fields = field.map(found)?;
    let namespace = fields
        .require("namespace", found)
        .and_then(|field| dns_name(&field, found));
    let selector_field = fields.require("selector", found);
    fields.finish_allowing_blanks(found);
    let selector_field = selector_field?;
    let mut errors = Diagnostics::default();
    let selector = Selector::read(&selector_field, &mut errors);
    if selector.is_none() && !errors.has_errors() {
        errors.push(
            selector_field
                .error("is empty")
                .help("give `matchLabels` or `matchExpressions`"),
        );
    }
    found.extend(errors);
    Some(Test::PodsReady {
        namespace: namespace?,
        selector: selector?,
    })
}

struct Address {
    host: String,
    port: u16,
}

fn address(fields: &mut Fields, found: &mut Diagnostics) -> Option<Address> {
    let host = fields
        .filled("host")
        .map_or(Some(DEFAULT_HOST.to_owned()), |field| host(&field, found));
    let port = fields
        .require("port", found)
        .and_then(|field| at_least_one(&field, u16::MAX.into(), found));
    Some(Address {
        host: host?,
        port: port?.try_into().ok()?,
    })
}

fn host(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let host = field.string(found)?.to_lowercase();
    if host.parse::<IpAddr>().is_err() && valid_name(host.trim_end_matches('.')).is_err() {
        let remedy = "write only the name or the IP address, with no scheme, port or path";
        found.push(field.error("is not a host").help(remedy));
        return None;
    }
    Some(host)
}

fn dns_name(field: &Field, found: &mut Diagnostics) -> Option<String> {
    let name = field.string(found)?;
    if let Err(rule) = valid_name(name) {
        found.push(field.error("is not a valid name").help(rule));
        return None;
    }
    Some(name.to_owned())
}

fn at_least_one(field: &Field, most: u32, found: &mut Diagnostics) -> Option<u32> {
    let number = field.number(most, found)?;
    if number == 0 {
        found.push(field.error("is 0").help(format!("give from 1 to {most}")));
        return None;
    }
    Some(number)
}
