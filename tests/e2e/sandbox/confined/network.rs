//! What a call can reach.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;

on_each_machine! {
    the_network_is_open_unless_a_phase_names_hosts
    an_agent_reaches_its_provider_and_a_command_does_not
    a_grant_adds_a_host
}

/// Starts a web server on a loopback address, which stands for another host. Returns its URL.
fn server(address: &str) -> String {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nserved");
        }
    });
    url
}

fn fetch(sign: char, flags: &str, url: &str) -> String {
    format!("{sign}curl --silent --max-time 10 {flags} {url} | grep served")
}

fn the_network_is_open_unless_a_phase_names_hosts(machine: Machine) {
    let project = machine.project();
    let (named, other, own) = (server("127.0.0.2"), server("127.0.0.3"), server("127.0.0.1"));
    project
        .tries(COMMAND, WORKTREE, &[&fetch('+', "", &other)])
        .exits(0);

    let tried = [
        fetch('+', "", &named),
        fetch('+', "--proxytunnel", &named),
        fetch('-', "", &other),
        fetch('-', "--proxytunnel", &other),
        fetch('-', "--noproxy '*'", &other),
        fetch('-', "", &own),
    ];
    let keys = format!("{COMMAND}, hosts = ['127.0.0.2']");
    let ran = project.tries(&keys, WORKTREE, &tried.each_ref().map(String::as_str));
    ran.exits(0)
        .says("refused a connection to \"127.0.0.3\"")
        .says("`hosts`");

    let datagrams = std::net::UdpSocket::bind("127.0.0.3:0").unwrap();
    let address = datagrams.local_addr().unwrap();
    let send = format!(
        r#"+perl -MIO::Socket::INET -e 'IO::Socket::INET->new(Proto => "udp", PeerAddr => "{address}")->send("x")'; true"#
    );
    project
        .tries(
            &format!("{ONCE}, hosts = []"),
            WORKTREE,
            &[&fetch('-', "", &named), &send],
        )
        .exits(0);
    datagrams.set_nonblocking(true).unwrap();
    assert!(datagrams.recv(&mut [0]).is_err());
}

fn an_agent_reaches_its_provider_and_a_command_does_not(machine: Machine) {
    let mut project = machine.project();
    let (remote, local) = (server("127.0.0.2"), server("127.0.0.1"));
    project.environment.insert("ANTHROPIC_BASE_URL", remote.clone());
    project.put_note(
        ".codex/config.toml",
        &format!("[model_providers.mine]\nbase_url = '{local}v1'\n"),
    );
    for (kind, sign) in [(AGENT, '+'), (COMMAND, '-')] {
        let tried = [&*fetch(sign, "", &remote), &fetch(sign, "", &local)];
        project
            .tries(&format!("{kind}, hosts = []"), WORKTREE, &tried)
            .exits(0);
    }
}

fn a_grant_adds_a_host(machine: Machine) {
    let project = machine.project();
    let url = server("127.0.0.2");
    let mode = "format = 1\nname = 'm'\nphase = [{ name = 'lead', delegate = 'boss', artifact = 'report' }]\n\
        role = [{ name = 'boss', hosts = ['*'] }]";
    project.put_note("team.toml", mode);
    let agent = format!(
        r#"curl -sf {url} || gatefold tool grant_request '{{"host": "127.0.0.2", "reason": "docs"}}'"#
    );
    project
        .run(&["run", "../notes/team.toml", "g", "--id=r", "--agent-cmd", &agent])
        .exits(3);
    project.gatefold("approve r").exits(0);
    project.gatefold("resume r").exits(0);
    project.gatefold("show r report").says("served");
}
