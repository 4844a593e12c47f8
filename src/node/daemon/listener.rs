//! Serves Prometheus metrics over HTTP, for the daemon and for the controller.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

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

/// Serves until dropped. An address that is taken, or not up yet, is tried again.
pub async fn serve(registry: Arc<Registry>, address: SocketAddr) {
    loop {
        let Err(error) = listen(&registry, address).await;
        tracing::warn!("cannot serve metrics on {address}: {error}");
        sleep(Duration::from_secs(30)).await;
    }
}

async fn listen(
    registry: &Arc<Registry>,
    address: SocketAddr,
) -> io::Result<std::convert::Infallible> {
    let listener = TcpListener::bind(address).await?;
    let mut clients = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        // A client that fails or dawdles harms only itself.
        while clients.try_join_next().is_some() {}
        if clients.len() < MOST_CLIENTS {
            clients.spawn(timeout(CLIENT_TIMEOUT, answer(stream, registry.clone())));
        }
    }
}

async fn answer(mut stream: TcpStream, registry: Arc<Registry>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    let mut body = String::new();
    let status = match request.split([' ', '?']).collect::<Vec<_>>()[..] {
        ["GET", "/metrics", ..] => encode(&mut body, &registry)
            .map(|()| "200 OK")
            .map_err(io::Error::other)?,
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
