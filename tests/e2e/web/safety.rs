//! What keeps other users of the host, other sites and other people's text out.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use quota_sandbox::{Cluster, Output, User};

use super::{Server, assert_no_errors, write_history};

const POLICY: &str = "[[rule]]\npartition = 'gpu'\nusers = ['*']\njobs = 1\n";
const PAGES: &str = "usage pool waiting why rules limits lookup edit grants grant replay offers \
    style.css page.js icon.svg nowhere";

/// The response with its head. It fails if there is none.
fn curl<'c>(user: &User<'c>, arguments: &str) -> Output<'c> {
    user.run(&format!("curl -sSi {arguments}"))
}

fn header(response: &Output, name: &str) -> String {
    let value =
        response.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap_or_else(|| panic!("no {name} in {response}")).trim().to_owned()
}

#[test]
fn a_request_needs_the_secret_our_host_and_our_origin() {
    let cluster = Cluster::with_policy(POLICY);
    let server = Server::start(&cluster, &cluster.admin(), "");
    let (origin, secret) = server.address.split_once("/?secret=").unwrap();
    assert!(origin.starts_with("http://127.0.0.1:") && secret.len() >= 32, "{}", server.address);
    let bob = cluster.user("bob");
    // Through a file, so that the test itself puts it on no command line.
    cluster.write("work/address", &format!("url = {}", server.address));
    let welcome = curl(&bob, "-K address").says("303 See Other");
    let (folder, cookie) = (header(&welcome, "location"), header(&welcome, "set-cookie"));
    assert!(cookie.ends_with(&format!("; Path={folder}; HttpOnly; SameSite=Lax")), "{cookie}");
    let cookie = format!("-b {}", cookie.split(';').next().unwrap());
    let get =
        |page: &str, options: &str| curl(&bob, &format!("{options} '{origin}{folder}{page}'"));
    let refused = |response: Output| _ = response.says("403 Forbidden").does_not_say(&folder);

    for page in PAGES.split(' ').chain([""]) {
        refused(get(page, ""));
        refused(curl(&bob, &format!("{cookie} {origin}/{page}")));
    }
    refused(curl(&bob, &format!("{origin}/?secret={}", &secret[1..])));
    refused(curl(&bob, &format!("{origin}/?secret=")));
    refused(get("usage", "-b squota=0"));
    let page = get("usage", &cookie).says("200 OK").says("x-content-type-options: nosniff");
    let policy = header(&page.does_not_say(secret), "content-security-policy");
    assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");

    // A tunnel may end on another port. These are only headers: every request goes to our server.
    get("usage", &format!("{cookie} -H 'Host: localhost:9'")).says("200 OK");
    for host in ["rebound.invalid", "127.0.0.1.invalid", "x@localhost", ""] {
        refused(get("usage", &format!("{cookie} -H 'Host: {host}'")));
        refused(curl(&bob, &format!("-K address -H 'Host: {host}'")));
    }

    let change = "kind=rule&partition=gpu&users=*&hard.jobs=2";
    let post = |form: &str, options: &str| get("edit", &format!("{cookie} {options} -d '{form}'"));
    let ours = format!("-H 'Origin: {origin}'");
    let review = get(&header(&post(change, &ours), "location"), &cookie).stdout;
    let seen = review.split("name=\"seen\" value=\"").nth(1).and_then(|it| it.split('"').next());
    let save = format!("{change}&action=save&seen={}", seen.expect(&review));
    for other in ["", "null", "http://127.0.0.1:9", "https://rebound.invalid"] {
        refused(post(&save, &format!("-H 'Origin: {other}'")));
    }
    refused(get("edit", &format!("{ours} -d '{save}'")));
    get(&format!("edit?{save}"), &cookie).says("200 OK");
    post(&save, &format!("{ours} -X PUT")).says("405 Method");
    cluster.write("work/large", &format!("{save}&note={}", "x".repeat(1 << 20)));
    post("@large", &format!("{ours} -H 'Expect: 100-continue' --expect100-timeout 80"))
        .says("413 Payload");
    // The server may hang up on these before they are sent, and then its answer is lost.
    post("@large", &format!("{ours} -H 'Transfer-Encoding: chunked'"))
        .does_not_say("303 See Other");
    get("usage", &format!("{cookie} -H 'X: {}'", "x".repeat(100_000))).does_not_say("200 OK");
    assert_eq!(cluster.read("etc/quota.toml"), POLICY);
    post(&save, &ours).says("location: rules?done=saved");
    assert_eq!(cluster.read("etc/quota.toml"), POLICY.replace('1', "2"));

    assert_eq!(server.process.text().matches(secret).count(), 1);
    assert!(!cluster.log().contains(secret));
    cluster.admin().run("ps -u root -ww -o args").says("squota web").does_not_say(secret);
    let second = Server::start(&cluster, &cluster.admin(), "");
    assert!(!second.address.contains(secret));
}

#[test]
fn leaving_loopback_takes_a_certificate() {
    let cluster = Cluster::builder().without_slurmd().policy(POLICY).start();
    let admin = cluster.admin();
    // With the port taken, even a broken check could not listen on every address.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    admin
        .squota(&format!("web --listen 0.0.0.0:{port}"))
        .failed()
        .says("is not loopback")
        .says("ssh -L");
    admin.squota(&format!("web --listen 127.0.0.1:{port}")).failed().says("cannot listen on");
    admin.squota("web --listen 8080").failed().says("takes HOST:PORT");
    admin
        .squota("web --cert ../etc/quota.toml --key x")
        .failed()
        .says("cannot read a PEM certificate");

    let names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:quota.invalid";
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem";
    admin.run(&format!("openssl req -x509 {key} {names} -out cert.pem")).succeeded();
    let server =
        Server::start(&cluster, &admin, "--listen 127.0.0.1:0 --cert cert.pem --key key.pem");
    assert!(server.address.starts_with("https://127.0.0.1:"), "{}", server.address);
    let visit =
        |options: &str| curl(&admin, &format!("--cacert cert.pem {options} {}", server.address));
    visit("-L -c jar").says("; Secure").says("<h1>Usage</h1>");
    visit("-H 'Host: quota.invalid'").says("303 See Other");
    visit("-H 'Host: other.invalid'").says("403 Forbidden");
    curl(&admin, &server.address.replace("https:", "http:")).failed();
}

/// Another user's server on the same loopback. Returns its address and the requests that it gets.
fn neighbour(page: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    let head = "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: squota=planted; Path=/";
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (sender, response) = (sender.clone(), format!("{head}\r\n\r\n{page}"));
            // A browser opens connections that it never uses.
            thread::spawn(move || {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                _ = sender.send(lines.take_while(|line| !line.is_empty()).collect());
                _ = stream.write_all(response.as_bytes());
            });
        }
    });
    (address, requests)
}

#[test]
fn a_browser_keeps_the_cookie_from_neighbours_and_shows_markup_as_text() {
    let markup = "<img src=x onerror=alert(1)>\"></textarea><b id=planted>";
    let policy = format!("on_limit = 'hold'\n[account.'*']\njobs = 1\n{POLICY}note = '{markup}'\n");
    let cluster = Cluster::with_policy(&policy);
    let options = format!("-A '{markup}' -J 'job {markup}'");
    cluster.user("bob").sbatch(&options).runs();
    let blocked = cluster.user("bob").sbatch(&options).waits_with("QuotaAccountJobs");
    let server = Server::start(&cluster, &cluster.admin(), "");
    let browser = server.browser();
    let home = browser.address();
    assert!(!home.contains("secret") && browser.value("document.cookie") == "", "{home}");

    let is_text = |shown: &str| {
        browser.shows(shown);
        assert_eq!(browser.value("document.querySelectorAll('main img, #planted').length"), 0);
    };
    is_text(markup);
    browser.click(&format!("Account {markup}")).shows_in("h1", markup).click("Jobs (2)");
    is_text(&format!("bob {markup}"));
    for (page, shown) in [
        ("waiting", markup),
        (&format!("why?job={blocked}"), &format!("job {markup}")),
        ("rules", markup),
        (&format!("usage?q=no{markup}"), markup),
        (&format!("lookup?user={markup}"), markup),
        ("replay", "Draft policy"),
    ] {
        browser.open(page);
        is_text(shown);
    }
    write_history(&cluster, "<b id=planted>");
    browser.fill("from", "history").click("Run the replay");
    is_text("jobs of account <b id=planted>");
    browser.open("edit?kind=rule&mode=edit&partition=gpu&users=*");
    assert_eq!(browser.typed("note"), markup);
    browser.fill("hard.jobs", "2").click("Review the change");
    is_text(markup);
    assert_no_errors(&browser);

    // Were markup to get through, it could run nothing.
    browser.value("document.body.append(Object.assign(document.createElement('script'), { text: 'ran = 1' }))");
    cluster
        .wait_until("the script is refused", || browser.errors().concat().contains("script-src"));
    assert!(browser.value("window.ran").is_null());

    // The neighbour's page has even learnt the folder, and a form that would be saved.
    let fields =
        "[...new FormData(document.querySelector('.editor'))].filter(([name]) => name != 'note')";
    let inputs = format!(
        "{fields}.map(([name, value]) => `<input name='${{name}}' value='${{value}}'>`).join('')"
    );
    let (inputs, target) = (browser.until(&inputs), home.replace("usage", "edit"));
    let form = format!(
        "<form method=post action={target}>{}<button name=action value=save>Win",
        inputs.as_str().unwrap()
    );
    let (address, requests) = neighbour(form);
    browser.open(&address).click("Win").shows("did not come from a page of this server");
    let heard: String = requests.try_iter().collect();
    assert!(
        heard.contains("GET / ") && !heard.replace("squota=planted", "").contains("squota="),
        "{heard}"
    );
    assert_eq!(fs::read_to_string(cluster.path("etc/quota.toml")).unwrap(), policy);
    browser.open(&home).shows_in("h1", "Usage");

    browser.call("Network.clearBrowserCookies", serde_json::json!({}));
    browser.reload().shows("Open the whole address");
}
