//! Endpoints on a real web framework.

use crate::documented::{careless_model, catches_a_planted_refund, pointed_at};
use crate::program;
use crate::support::docs::blocks;
use crate::support::server::Server;
use crate::support::{Suite, cases, counts};

/// The manual's app, and the config and the case that follow it.
fn documented(model: &Server) -> Suite {
    let suite = pointed_at(model);
    let page = blocks("docs/endpoints.md");
    for block in page
        .iter()
        .skip_while(|block| block.language != "python")
        .take(3)
    {
        suite.write(block.file().unwrap(), &block.text);
    }
    suite
}

#[test]
#[ignore = "needs Python with fastapi, uvicorn and openai"]
fn the_manuals_fastapi_endpoint_is_gated_on_its_tool_calls() {
    catches_a_planted_refund(&documented(&careless_model()), "app.py");
}

#[test]
#[ignore = "needs Python with fastapi, uvicorn and openai"]
fn a_generator_that_raises_after_a_good_answer_fails() {
    let middleware = "\
api = FastAPI()
@api.middleware('http')
async def passing_on(request, call_next):
    return await call_next(request)
";
    for app in ["api = FastAPI()", middleware] {
        let model = careless_model();
        let suite = documented(&model);
        suite.edit("app.py", "api = FastAPI()", app).edit(
            "app.py",
            "            return\n",
            "            raise KeyError('too late')\n",
        );
        assert_eq!(
            counts(&suite.json("run --trials 6 -j 1", 1)),
            [0, 6, 0],
            "{app}"
        );
        let log = suite.trials()[0]["transcript"]["log"].to_string();
        assert!(log.contains("too late"), "{log}");
    }
}

/// A server whose certificate `openssl req -x509` made for `name`, with `more` arguments.
fn self_signed(name: &str, more: &[&str]) -> Suite {
    let config = "\
agent:
  serve: uvicorn app:api --port {{ port }} --ssl-keyfile key.pem --ssl-certfile cert.pem
  http: https://127.0.0.1:{{ port }}/
";
    let app = "\
from fastapi import FastAPI
api = FastAPI()
api.post('/')(lambda: {'output': 'ok'})
";
    let suite = Suite::new(config, &cases(1));
    suite.write("app.py", app);
    for [key, certificate] in [["key.pem", "cert.pem"], ["other.key", "other.pem"]] {
        let command = format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=dev -addext subjectAltName={name} -keyout {key} -out {certificate}"
        );
        program(&suite, &command.split(' ').collect::<Vec<_>>()).exits(0);
    }
    if !more.is_empty() {
        let signing = [
            "openssl", "x509", "-in", "cert.pem", "-signkey", "key.pem", "-out", "new.pem",
        ];
        program(&suite, &[&signing, more].concat()).exits(0);
        suite.write("cert.pem", suite.read("new.pem"));
    }
    suite
}

#[test]
#[ignore = "needs openssl, and Python with fastapi and uvicorn"]
fn a_self_signed_certificate_is_trusted_if_listed_for_this_name_and_in_date() {
    for (name, more, listed, code, words) in [
        ("IP:127.0.0.1", &[][..], "cert.pem", 0, ""),
        ("IP:127.0.0.1", &[], "other.pem", 3, "Set SSL_CERT_FILE"),
        ("DNS:dev.test", &[], "cert.pem", 3, "subjectAltName"),
        ("IP:127.0.0.1", &["-days", "0"], "cert.pem", 3, "expired"),
    ] {
        let suite = self_signed(name, more).with("SSL_CERT_FILE", listed);
        // A certificate is good through the second in which it ends.
        std::thread::sleep(std::time::Duration::from_secs(1));
        suite.run("run --trials 1").exits(code).says(words);
    }
}
