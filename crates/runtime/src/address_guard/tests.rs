//! The checks are tested as pure functions. Only listeners that a test has opened itself are ever dialled.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

fn guard(allowed: &str) -> Guard {
    Guard::new(allowed.split_whitespace().map(|range| range.parse().unwrap()))
}

fn objection(guard: &Guard, addresses: &str) -> Option<&'static str> {
    match guard.check("host", addresses.split_whitespace().map(|address| address.parse().unwrap())) {
        Err(Unreachable::Forbidden { kind, .. }) => Some(kind),
        _ => None,
    }
}

#[test]
fn what_is_not_public_is_refused() {
    for (kind, addresses) in [
        ("a loopback", "127.0.0.1 127.255.255.255 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1"),
        ("a link-local", "169.254.0.0 169.254.169.254 fe80::1 febf::1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe"),
        ("a private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 ::ffff:10.0.0.1"),
        ("a private", "100.64.0.0 100.127.255.255 fc00::1 fd00:ec2::254 fec0::1"),
        ("a reserved", "0.0.0.0 0.1.2.3 192.0.0.192 198.18.0.1 203.0.113.1 224.0.0.1 255.255.255.255 168.63.129.16"),
        ("a reserved", ":: ::10.0.0.1 ::ffff:0:a00:1 64:ff9b:1::1 2001::1 2001:db8::1 2002:a00:1:: ff02::1"),
    ] {
        for address in addresses.split_whitespace() {
            assert_eq!(objection(&guard(""), address), Some(kind), "{address}");
        }
    }
}

#[test]
fn their_public_neighbours_pass() {
    let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255 \
                  172.15.255.255 172.32.0.0 192.169.0.0 223.255.255.255 2001:200::1 2a00::1 ::ffff:11.0.0.1 \
                  64:ff9b::b00:1";
    assert_eq!(objection(&guard(""), public), None);
}

#[test]
fn one_forbidden_address_refuses_its_name() {
    assert_eq!(objection(&guard(""), "11.0.0.1 10.0.0.1 2a00::1"), Some("a private"));
}

#[test]
fn an_exception_opens_only_its_range() {
    assert_eq!(objection(&guard("10.1.0.0/16"), "10.1.2.3 ::ffff:10.1.2.3"), None);
    assert_eq!(objection(&guard("10.1.0.0/16"), "10.2.0.1"), Some("a private"));
    assert_eq!(objection(&guard("::/0"), "::ffff:127.0.0.1"), Some("a loopback"));
}

#[test]
fn an_address_is_recognised_however_a_url_spells_it() {
    let passes = |host| guard("").check_literal(&format!("https://{host}/").parse().unwrap()).is_ok();
    for host in
        ["127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "127.0.0.1.", "[::ffff:7f00:1]", "a.example@10.0.0.1"]
    {
        assert!(!passes(host), "{host}");
    }
    assert!(passes("11.0.0.1") && passes("10.0.0.1.example"));
}

#[tokio::test]
async fn a_tunnel_leads_only_to_its_server() {
    let (server, other) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (wanted, other) = (server.local_addr().unwrap(), other.local_addr().unwrap());
    let url = format!("https://{wanted}").parse().unwrap();
    assert!(matches!(Tunnel::open(&guard(""), &url).await, Err(Unreachable::Forbidden { .. })));

    let tunnel = Tunnel::open(&guard("127.0.0.1/32"), &url).await.unwrap();
    let ask = async |request: String| {
        let mut proxy = TcpStream::connect(tunnel.proxy_url().trim_start_matches("http://")).await.unwrap();
        proxy.write_all(format!("{request} HTTP/1.1\r\nHost: any\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        proxy.read_to_string(&mut answer).await.unwrap();
        answer
    };
    assert!(ask(format!("CONNECT {other}")).await.starts_with("HTTP/1.1 403"));
    assert!(ask(format!("GET http://{other}/")).await.starts_with("HTTP/1.1 403"));
    let greet = async { server.accept().await.unwrap().0.write_all(b"hello").await.unwrap() };
    assert_eq!(tokio::join!(ask(format!("CONNECT {wanted}")), greet).0, "HTTP/1.1 200 OK\r\n\r\nhello");
}
