//! The life of one connection: read a request, have it answered, and keep alive or close.

use std::{
    io::{self, ErrorKind},
    net::TcpStream,
};

use crate::{
    clock,
    exchange::Exchange,
    http::{self, Parsed, Refusal, Request},
    link::Link,
    routes::{self, Action},
    state::State,
};

pub(crate) async fn serve(state: &State, stream: TcpStream) -> io::Result<()> {
    let mut link = Link::new(state, stream)?;
    for number in 1.. {
        let (action, client_closing) = next_request(state, &mut link).await?;
        let closing = client_closing || state.options.max_requests.is_some_and(|last| number == last.get());
        match action {
            Action::Page { content_type, body } => http::whole(&mut link.outbox, 200, content_type, &body, closing),
            Action::Refuse(refusal) => refusal.write(&mut link.outbox, closing),
            Action::Generate(job) => Exchange::new(state, &mut link, job, closing).run().await?,
        }
        link.flush().await?;
        if closing {
            break;
        }
    }
    link.close().await
}

/// Returns what to do about the request, and whether the connection must close after it.
async fn next_request<'a>(state: &'a State, link: &mut Link<'_>) -> io::Result<(Action<'a>, bool)> {
    let mut invited = false;
    loop {
        if !link.inbox().is_empty() {
            match take_request(state, link) {
                Ok(Taken::Request { action, closing }) => return Ok((action, closing)),
                Ok(Taken::Nothing { expects_continue: true }) if !invited => {
                    invited = true;
                    link.outbox.extend_from_slice(http::CONTINUE);
                    link.flush().await?;
                }
                Ok(Taken::Nothing { .. }) => {}
                // There is no telling where the next request would start.
                Err(refusal) => return Ok((Action::Refuse(refusal), true)),
            }
        }
        receive(state, link).await?;
    }
}

enum Taken<'a> {
    Request { action: Action<'a>, closing: bool },
    Nothing { expects_continue: bool },
}

/// Not async, which keeps the array of headers out of every waiting connection's memory.
fn take_request<'a>(state: &'a State, link: &mut Link) -> Result<Taken<'a>, Refusal> {
    let mut headers = [httparse::EMPTY_HEADER; http::MAX_HEADERS];
    match Request::parse(link.inbox(), &mut headers)? {
        Parsed::Partial { expects_continue } => Ok(Taken::Nothing { expects_continue }),
        Parsed::Whole(request) => {
            let action = routes::route(state, &request, link.received_at());
            let closing = request.says("connection", "close");
            link.consume(request.length);
            Ok(Taken::Request { action, closing })
        }
    }
}

async fn receive(state: &State, link: &mut Link<'_>) -> io::Result<()> {
    let Some(timeout) = state.options.idle_timeout else { return link.receive().await };
    monoio::select! {
        biased;
        received = link.receive() => received,
        () = state.timers.sleep_until(clock::now().saturating_add(clock::nanos(timeout))) => {
            Err(ErrorKind::TimedOut.into())
        }
    }
}
