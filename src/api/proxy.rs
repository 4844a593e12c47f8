//! Which proxy reaches the API server, by the rules of kubectl. A proxy's URL may hold a password, so it is never shown.

use std::{env, net::IpAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// `configured` is the kubeconfig's `proxy-url`, to which `NO_PROXY` does not apply.
pub fn for_server(server: &Uri, configured: Option<&str>) -> Result<Option<Uri>, String> {
    if let Some(proxy) = configured.filter(|proxy| !proxy.is_empty()) {
        return parse("its proxy-url", proxy).map(Some);
    }
    let name = if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    match variable(name) {
        Some(proxy) if !is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => {
            parse(name, &proxy).map(Some)
        }
        _ => Ok(None),
    }
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_lowercase()];
    spellings
        .into_iter()
        .filter_map(|name| env::var(name).ok())
        .find(|value| !value.is_empty())
}

fn parse(name: &str, proxy: &str) -> Result<Uri, String> {
    let proxy = proxy.trim();
    let url = if proxy.contains("://") {
        proxy.to_owned()
    } else {
        format!("http://{proxy}")
    };
    let is_usable = |uri: &Uri| {
        matches!(
            uri.scheme_str(),
            Some("http" | "https" | "socks5" | "socks5h")
        )
    };
    let remedy =
        "write it as http://host:port, with special characters in a password percent-encoded";
    url.parse()
        .ok()
        .filter(is_usable)
        .ok_or(format!("{name} is not the URL of a proxy; {remedy}"))
}

pub fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback());
    let entries = Vec::from_iter(no_proxy.split(',').map(str::trim));
    if is_local || entries.contains(&"*") {
        return true;
    }
    // The matcher knows neither ports nor `*.example.com`.
    let default_port = if server.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    let plain = entries.iter().map(|entry| match entry.parse::<IpAddr>() {
        Ok(_) => entry,
        Err(_) => entry
            .strip_suffix(&port)
            .unwrap_or(entry)
            .trim_matches(['*', '[', ']']),
    });
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(Vec::from_iter(plain).join(","))
        .build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, expected) in [
            ("10.1.2.3:6443", "", false),
            ("10.1.2.3:6443", "localhost, 10.0.0.0/8,", true),
            ("10.1.2.3:6443", "<local>,,10.2.0.0/16", false),
            ("10.1.2.3:6443", "10.1.2.3:6443", true),
            ("10.1.2.3:6443", "10.1.2.3:443", false),
            ("10.1.2.3:6443", "*", true),
            ("[fd00::1]:6443", "fd00::/64", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("127.0.0.1:6443", "", true),
            ("localhost", "", true),
            ("api.example.com", "EXAMPLE.com", true),
            ("api.example.com", "*.example.com", true),
            ("api.example.com", ".example.com:443", true),
            ("api.example.com", "ample.com", false),
        ] {
            let uri = format!("https://{server}").parse().unwrap();
            assert_eq!(
                is_exempt(&uri, no_proxy),
                expected,
                "{server} with {no_proxy}"
            );
        }
    }

    #[test]
    fn a_bad_url_is_named_but_not_shown() {
        assert_eq!(
            parse("HTTPS_PROXY", "proxy:3128").unwrap(),
            "http://proxy:3128"
        );
        for bad in ["http://me:hunter 2@proxy", "ftp://me:hunter2@proxy"] {
            let error = parse("HTTPS_PROXY", bad).unwrap_err();
            assert!(
                error.starts_with("HTTPS_PROXY is not") && !error.contains("hunter"),
                "{error}"
            );
        }
    }
}
