//! The fields that a request can give up when a server refuses them.

use loadstone_protocol::Api;
use loadstone_protocol::request::Settings;

/// A change to a request that a strict server may need.
#[derive(Clone, Copy, PartialEq)]
pub enum Concession {
    IgnoreEos,
    LengthField,
    StreamOptions,
}

impl Concession {
    pub const ALL: [Concession; 3] = [Concession::IgnoreEos, Concession::LengthField, Concession::StreamOptions];

    /// The field that goes, if the request has it and the user did not ask for it.
    pub fn field(self, settings: &Settings) -> Option<&'static str> {
        let (field, present) = match self {
            Concession::IgnoreEos => ("ignore_eos", settings.fields().contains_key("ignore_eos")),
            Concession::StreamOptions => ("stream_options", settings.fields().contains_key("stream_options")),
            Concession::LengthField => {
                ("max_tokens", settings.length_field.is_none() && matches!(settings.api, Api::Chat | Api::Completions))
            }
        };
        (present && !settings.extra.contains_key(field)).then_some(field)
    }

    fn made(self, mut settings: Settings) -> Settings {
        match self {
            Concession::IgnoreEos => settings.ignore_eos = false,
            Concession::LengthField => settings.length_field = Some("max_completion_tokens".into()),
            Concession::StreamOptions => settings.include_usage = false,
        }
        settings
    }

    pub fn note(self) -> &'static str {
        match self {
            Concession::IgnoreEos => {
                "The server refuses ignore_eos, so it is left out and replies may be shorter than asked."
            }
            Concession::LengthField => "The server refuses max_tokens, so max_completion_tokens is sent instead.",
            Concession::StreamOptions => {
                "The server refuses stream_options, so it is left out and streams may come without usage."
            }
        }
    }
}

pub fn conceded(settings: &Settings, concessions: &[Concession]) -> Settings {
    let possible = concessions.iter().filter(|concession| concession.field(settings).is_some());
    possible.fold(settings.clone(), |settings, concession| concession.made(settings))
}
