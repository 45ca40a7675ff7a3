//! WebFetch, which reaches public addresses only.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use serde::Deserialize;
use wfx_core::Json;

use super::{MAX_OUTPUT, Output, parse};
use crate::http;
use crate::job::Job;

const MAX_BODY: usize = 5 << 20;
const MAX_REDIRECTS: usize = 8;

#[derive(Deserialize)]
struct Arguments {
    url: String,
    #[serde(default)]
    offset: usize,
}

pub async fn fetch(job: &Job<'_>, arguments: &Json) -> Output {
    let Arguments { url, offset } = parse(arguments)?;
    let mut url = Url::parse(&url).map_err(|error| format!("not a URL: {error}"))?;
    for _ in 0..=MAX_REDIRECTS {
        let response = get(&url, &job.config.settings.private_hosts).await?;
        match response.headers().get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok()) {
            Some(next) if response.status().is_redirection() => url = next,
            _ => return text(response, offset).await,
        }
    }
    Err("too many redirects".into())
}

async fn get(url: &Url, private_hosts: &[String]) -> Result<Response, String> {
    let place = url.host_str().zip(url.port_or_known_default()).filter(|_| matches!(url.scheme(), "http" | "https"));
    let (host, port) = place.ok_or("only http and https URLs can be fetched")?;
    let name = format!("{host}:{port}");
    let found = tokio::net::lookup_host(&name).await.map_err(|error| format!("cannot find {host}: {error}"))?;
    let addresses: Vec<SocketAddr> = found.collect();
    let listed = private_hosts.iter().any(|listed| listed.eq_ignore_ascii_case(&name));
    if !listed && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err(format!("{host} is a private address, which WebFetch refuses"));
    }
    // The connection goes to the addresses just checked: neither a proxy nor a second lookup can change them.
    let client = http::client().no_proxy().resolve_to_addrs(host, &addresses).timeout(Duration::from_secs(60));
    let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
    let sent = client.build().map_err(|error| http::explain(&error))?.get(url.clone()).send();
    sent.await.map_err(|error| http::explain(&error))
}

async fn text(mut response: Response, offset: usize) -> Output {
    let mut body = Vec::new();
    while body.len() < MAX_BODY
        && let Some(chunk) = response.chunk().await.map_err(|error| http::explain(&error))?
    {
        body.extend(chunk);
    }
    if body.contains(&0) {
        return Err("the page is not text".into());
    }
    let mut text = String::from_utf8_lossy(&body).into_owned();
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        let convert = tokio::task::spawn_blocking(move || nanohtml2text::html2text(&text).replace("\r\n", "\n"));
        text = convert.await.map_err(|_| "the page's HTML cannot be read")?;
    }
    if body.len() >= MAX_BODY {
        text += "\n[only the first 5 MiB of the page were fetched]";
    }
    let (start, end) = (text.floor_char_boundary(offset), text.floor_char_boundary(offset.saturating_add(MAX_OUTPUT)));
    let more = if end < text.len() { format!("\n[the page goes on; fetch more with offset {end}]") } else { "".into() };
    let page = format!("{}{more}", &text[start..end]);
    if response.status().is_success() { Ok(page) } else { Err(format!("HTTP {}\n{page:.1000}", response.status())) }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [168, 63, 129, 16]
            );
            !(special || v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_documentation())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 stands for the IPv4 address inside it.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
            // Tunnels and documentation.
            [0x2001, 0 | 0xdb8, ..] | [0x2002, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: fd00::1 fe80::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:2800::1", "64:ff9b::93.184.216.34"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
