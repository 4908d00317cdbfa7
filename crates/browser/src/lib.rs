//! One tab of a headless Chromium, worked as a person would: by clicks, keys and what it shows.
//!
//! Every step waits for what it needs, and panics with the page's text if that never comes.
//! `CHROMIUM` names the browser, if it is not `chromium` on the path.

mod pipe;

use std::cell::RefCell;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use pipe::Pipe;

/// Generous, as many tests share a few cores.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Browser(RefCell<Pipe>);

fn quoted(text: &str) -> Value {
    text.into()
}

impl Browser {
    pub fn start() -> Self {
        let browser = Self(RefCell::new(Pipe::start()));
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        let attached = browser.call("Target.attachToTarget", attach);
        browser.0.borrow_mut().session = attached["sessionId"].as_str().map(str::to_owned);
        browser.call("Log.enable", json!({}));
        browser.call("Runtime.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.resize(1280, 800);
        browser
    }

    /// A command of the DevTools protocol.
    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        self.0.borrow_mut().call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// The value of a JavaScript expression. Null if it throws, or while the tab is between pages.
    pub fn value(&self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let answer = self.0.borrow_mut().call("Runtime.evaluate", params).ok();
        let answer = answer.filter(|it| it.get("exceptionDetails").is_none());
        answer.map_or(Value::Null, |mut it| it["result"]["value"].take())
    }

    /// Waits until an expression is truthy on a page that has loaded, and returns its value.
    #[track_caller]
    pub fn until(&self, expression: &str) -> Value {
        let start = Instant::now();
        loop {
            let value =
                self.value(&format!("document.readyState == 'complete' && ({expression}) || null"));
            if !value.is_null() {
                return value;
            }
            assert!(
                start.elapsed() < PATIENCE,
                "never true: {expression}\n{}\n{}",
                self.address(),
                self.text("body")
            );
            sleep(
                (start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250)),
            );
        }
    }

    /// Does something that leaves the page, and waits for the next.
    #[track_caller]
    pub fn leave(&self, action: impl FnOnce()) -> &Self {
        let left = self.until("String(performance.timeOrigin)");
        action();
        self.until(&format!("String(performance.timeOrigin) != {left}"));
        self
    }

    /// `address` may be relative to the page.
    #[track_caller]
    pub fn open(&self, address: &str) -> &Self {
        let url = self.until(&format!("new URL({}, location).href", quoted(address)));
        self.leave(|| _ = self.call("Page.navigate", json!({ "url": url })))
    }

    #[track_caller]
    pub fn reload(&self) -> &Self {
        self.leave(|| _ = self.value("location.reload()"))
    }

    #[track_caller]
    pub fn back(&self) -> &Self {
        self.leave(|| _ = self.value("history.back()"))
    }

    pub fn address(&self) -> String {
        self.value("location.href").as_str().unwrap_or_default().to_owned()
    }

    /// What the elements of a CSS selector show, with single spaces.
    pub fn text(&self, selector: &str) -> String {
        self.value(&Self::text_of(selector)).as_str().unwrap_or_default().to_owned()
    }

    fn text_of(selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", quoted(selector));
        format!(r"{all}.map(it => it.innerText).join(' ').replace(/\s+/g, ' ').trim()")
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.shows_in("body", text)
    }

    #[track_caller]
    pub fn shows_in(&self, selector: &str, text: &str) -> &Self {
        self.until(&format!("{}.includes({})", Self::text_of(selector), quoted(text)));
        self
    }

    /// Waits until the page is without it. First wait for something that the page must show.
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        self.until(&format!("!{}.includes({})", Self::text_of("body"), quoted(text)));
        self
    }

    /// Clicks the first visible link or button with this text or label, and waits for the next page.
    #[track_caller]
    pub fn click(&self, label: &str) -> &Self {
        let is_it = format!("[it.innerText.trim(), it.ariaLabel].includes({})", quoted(label));
        let all = "[...document.querySelectorAll('a, button')]";
        let found = format!("{all}.find(it => it.checkVisibility() && {is_it})");
        // Found and clicked in one step, as a refresh may replace it at any moment.
        self.leave(|| {
            self.until(&found.replace(".find(", ".some("));
            self.value(&format!("{found}.click()"));
        })
    }

    fn field(name: &str) -> String {
        format!(
            "document.querySelector({})",
            quoted(&format!("[name='{name}']:not([type=hidden])"))
        )
    }

    /// Types over what a field has.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) -> &Self {
        self.until(&format!("(it => (it.focus(), it.value = '', true))({})", Self::field(name)));
        self.write(text)
    }

    /// Types wherever the keyboard is.
    pub fn write(&self, text: &str) -> &Self {
        self.call("Input.insertText", json!({ "text": text }));
        self
    }

    #[track_caller]
    pub fn choose(&self, name: &str, value: &str) -> &Self {
        self.until(&format!(
            "(it => (it.value = {}, it.selectedIndex >= 0))({})",
            quoted(value),
            Self::field(name)
        ));
        self
    }

    #[track_caller]
    pub fn tick(&self, name: &str) -> &Self {
        self.until(&format!("{}.checked = true", Self::field(name)));
        self
    }

    #[track_caller]
    pub fn typed(&self, name: &str) -> String {
        let value = self.until(&format!("[{}.value]", Self::field(name)));
        value[0].as_str().unwrap_or_default().to_owned()
    }

    /// `Tab`, `Enter` or a character.
    pub fn press(&self, key: &str) -> &Self {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, key),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code });
            // The page may be gone before the key is up.
            _ = self.0.borrow_mut().call("Input.dispatchKeyEvent", event);
        }
        self
    }

    pub fn resize(&self, width: u32, height: u32) -> &Self {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        self
    }

    pub fn hide_scrollbars(&self) -> &Self {
        self.call("Emulation.setScrollbarsHidden", json!({ "hidden": true }));
        self
    }

    /// `light` or `dark`.
    pub fn colours(&self, scheme: &str) -> &Self {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        self
    }

    /// Saves the window as a PNG.
    pub fn screenshot(&self, path: &Path) -> std::io::Result<()> {
        let picture = self.call("Page.captureScreenshot", json!({}));
        let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or_default());
        std::fs::write(path, bytes.map_err(std::io::Error::other)?)
    }

    /// Uncaught exceptions and breaches of a content security policy since the last call.
    pub fn errors(&self) -> Vec<String> {
        self.value("0");
        std::mem::take(&mut self.0.borrow_mut().errors)
    }
}
