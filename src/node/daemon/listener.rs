//! Serves Prometheus metrics over HTTP, for the daemon and for the controller, and the probes of the controller's pod.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

const MOST_CLIENTS: usize = 8;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: u64 = 16 << 10;

#[derive(Clone)]
pub struct Pages {
    pub registry: Arc<Registry>,
    /// With this, there are /healthz and /readyz too.
    pub is_ready: Option<Arc<AtomicBool>>,
}

/// Serves until dropped. An address that is taken, or not up yet, is tried again.
pub async fn serve(pages: Pages, address: SocketAddr) {
    loop {
        let Err(error) = listen(&pages, address).await;
        tracing::warn!("cannot serve metrics on {address}: {error}");
        sleep(Duration::from_secs(30)).await;
    }
}

async fn listen(pages: &Pages, address: SocketAddr) -> io::Result<std::convert::Infallible> {
    let listener = match TcpListener::bind(address).await {
        // `[::]` means every address, on a kernel that has no IPv6 too.
        Err(_) if address.ip() == IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await?
        }
        bound => bound?,
    };
    let mut clients = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        // A client that fails or dawdles harms only itself.
        while clients.try_join_next().is_some() {}
        if clients.len() < MOST_CLIENTS {
            clients.spawn(timeout(CLIENT_TIMEOUT, answer(stream, pages.clone())));
        }
    }
}

async fn answer(mut stream: TcpStream, pages: Pages) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    let mut body = String::new();
    let is_ready = pages.is_ready.map(|flag| flag.load(Ordering::Relaxed));
    let status = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => encode(&mut body, &pages.registry)
            .map(|()| "200 OK")
            .map_err(io::Error::other)?,
        ["GET", "/healthz", ..] if is_ready.is_some() => "200 OK",
        ["GET", "/readyz", ..] if is_ready == Some(true) => "200 OK",
        ["GET", "/readyz", ..] if is_ready == Some(false) => "503 Service Unavailable",
        _ => "404 Not Found",
    };
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close",
        body.len()
    );
    stream
        .write_all(format!("{head}\r\n\r\n{body}").as_bytes())
        .await
}
