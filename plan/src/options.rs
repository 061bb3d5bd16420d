//! Every option of a run. A field's comment is its flag's help and its description in the schema.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use loadstone_protocol::Api;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::text::{OneOrMany, finite, one_or_many};
use crate::values::header_map;
use crate::{
    Arrival, DriverChoice, Frames, Header, Json, Length, Nanos, Objective, Pause, Rate, Scenario, Shard, Share,
};

/// A loadstone plan: the server, the traffic and the load of one run
#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct Plan {
    #[command(flatten, next_help_heading = "Server")]
    #[serde(flatten)]
    pub server: Server,
    #[command(flatten, next_help_heading = "Traffic")]
    #[serde(flatten)]
    pub traffic: Traffic,
    #[command(flatten, next_help_heading = "Load")]
    #[serde(flatten)]
    pub load: Load,
    #[command(flatten, next_help_heading = "Trace replay")]
    #[serde(flatten)]
    pub replay: Replay,
    #[command(flatten, next_help_heading = "Stopping and failing")]
    #[serde(flatten)]
    pub gates: Gates,
    #[command(flatten, next_help_heading = "Telemetry")]
    #[serde(flatten)]
    pub watch: Watch,
    #[command(flatten, next_help_heading = "Client and result")]
    #[serde(flatten)]
    pub client: Client,
    /// Kinds of traffic to mix. Each takes what it does not set from the top of the plan
    #[arg(skip)]
    pub classes: Vec<Traffic>,
    /// Loads to run in order. Each takes what it does not set from the top of the plan
    #[arg(skip)]
    pub stages: Vec<Load>,
}

#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Server {
    /// The server: its base, its /v1 or a full route. Repeat it to spread the load over several
    #[arg(long)]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub url: Vec<String>,
    /// Sent as a bearer token. The variable keeps it out of the process list
    #[arg(long, value_name = "KEY")]
    pub api_key: Option<String>,
    /// A file that holds the API key
    #[arg(long, value_name = "FILE")]
    pub api_key_file: Option<PathBuf>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// PEM certificate chain to present to the server
    #[arg(long, value_name = "FILE")]
    pub client_cert: Option<PathBuf>,
    /// PEM key of the client certificate, unless that file holds it
    #[arg(long, value_name = "FILE")]
    pub client_key: Option<PathBuf>,
    /// Accept any server certificate
    #[arg(long)]
    pub insecure: bool,
    /// An HTTP proxy to go through. HTTP_PROXY and its like are never used for load
    #[arg(long, value_name = "URL")]
    pub proxy: Option<String>,
    /// Local addresses to connect from. Each brings its own range of ports
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub source_address: Vec<IpAddr>,
    /// Wait this long for the server to come up [default when given alone: 10m]
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "10m")]
    pub wait_ready: Option<Nanos>,
    /// Send no request before the load. Needs --model
    #[arg(long)]
    pub no_probe: bool,
    /// Limit from a request's send to the end of its reply [default: 10m]
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Nanos>,
    /// Limit on getting a connection, TLS included [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub connect_timeout: Option<Nanos>,
    /// Limit from a request's send to its first token
    #[arg(long, value_name = "TIME")]
    pub first_token_timeout: Option<Nanos>,
    /// Limit from one token to the next
    #[arg(long, value_name = "TIME")]
    pub idle_timeout: Option<Nanos>,
    /// Close a connection that has been idle this long, before the server does [default: 4s]
    #[arg(long, value_name = "TIME")]
    pub keep_alive: Option<Nanos>,
    /// Fail a reply whose body is larger [default: 128]
    #[arg(long, value_name = "MIB")]
    pub max_reply_mib: Option<u32>,
}

/// One kind of request
#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct Traffic {
    /// A class's name in the results
    #[arg(skip)]
    pub name: Option<String>,
    /// A class's share of the conversations, relative to the others' weights [default: 1]
    #[arg(skip)]
    #[serde(deserialize_with = "finite")]
    pub weight: Option<f64>,
    /// The model or LoRA adapter [default: the first that the server lists]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// The API to call [default: chat, or what the URL or scenario implies]
    #[arg(long, value_parser = PossibleValuesParser::new(api_names()).try_map(|name| serde_json::from_value::<Api>(name.into())))]
    #[schemars(with = "Option<String>", extend("enum" = api_names()))]
    pub api: Option<Api>,
    /// Lengths in tokens: D(IN,OUT), N(MEAN,SD)/(MEAN,SD), U(MIN,MAX)/(MIN,MAX); E(TOKENS) to embed,
    /// R(DOCUMENT,QUERY) to rerank, I(WIDTH,HEIGHT[,COUNT]) for images
    #[arg(long)]
    pub scenario: Option<Scenario>,
    /// Prompt length: N, uniform(MIN,MAX), normal(MEAN,SD), lognormal(MEAN,SD), skewnormal(MEAN,SD,SHAPE) or
    /// poisson(MEAN), the last four with optional min= and max=
    #[arg(long, value_name = "LENGTH")]
    pub input_tokens: Option<Length>,
    /// Output length, in the same forms
    #[arg(long, value_name = "LENGTH")]
    pub output_tokens: Option<Length>,
    /// Make the prompt length exact as the server counts it, chat template included
    #[arg(long)]
    pub exact_input: bool,
    /// Cut prompts from this text instead of drawing random words
    #[arg(long, value_name = "FILE")]
    pub corpus: Option<String>,
    /// Send prompts as token ids. For the completions API
    #[arg(long)]
    pub token_ids: bool,
    /// Prompts or conversations: ShareGPT, JSONL, JSON, CSV, Parquet, text or an OpenAI batch file, by path or
    /// as hf://datasets/OWNER/NAME/FILE
    #[arg(long, value_name = "FILE")]
    pub dataset: Option<String>,
    /// The dataset's column of prompts
    #[arg(long, value_name = "NAME")]
    pub dataset_column: Option<String>,
    /// Use only the dataset's first N usable rows
    #[arg(long, value_name = "N")]
    pub dataset_rows: Option<u64>,
    /// Drop dataset rows with a shorter prompt
    #[arg(long, value_name = "N")]
    pub min_input_tokens: Option<u32>,
    /// Drop dataset rows with a longer prompt
    #[arg(long, value_name = "N")]
    pub max_input_tokens: Option<u32>,
    /// Send the dataset's rows in the file's order instead of shuffled
    #[arg(long)]
    pub in_order: bool,
    /// A shared prefix of this length, on top of the prompt's
    #[arg(long, value_name = "N")]
    pub prefix_tokens: Option<u32>,
    /// Make this share of each prompt a shared prefix
    #[arg(long, value_name = "SHARE")]
    pub prefix_ratio: Option<Share>,
    /// The number of different shared prefixes [default: 1]
    #[arg(long, value_name = "N")]
    pub prefix_groups: Option<u32>,
    /// Turns in a conversation, each carrying the real replies so far. For a dataset, the most turns to use
    #[arg(long, value_name = "N")]
    pub turns: Option<u16>,
    /// The wait after a reply before the next turn, or a user's next request: 2s, or 1s..5s
    #[arg(long, value_name = "TIME")]
    pub think_time: Option<Pause>,
    /// The header that carries a conversation's id [default with several turns: x-session-id]
    #[arg(long, value_name = "NAME")]
    pub session_header: Option<String>,
    /// Drop a conversation's oldest turns to keep prompt and output within this many tokens
    #[arg(long, value_name = "N")]
    pub context_limit: Option<u32>,
    /// Documents in each embeddings or rerank request [default: 1]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<u32>,
    /// Add a generated video to each conversation
    #[arg(long, value_name = "WxHxFRAMES")]
    pub video: Option<Frames>,
    /// Add generated audio of this length to each conversation
    #[arg(long, value_name = "TIME")]
    pub audio: Option<Nanos>,
    /// Tool definitions: a JSON array, or a file of it
    #[arg(long, value_name = "JSON")]
    pub tools: Option<Json>,
    /// Ask for structured output: a JSON Schema, or a file of it
    #[arg(long, value_name = "JSON")]
    pub output_schema: Option<Json>,
    /// An extra header, as 'Name: value'. May be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    #[serde(with = "header_map")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: Vec<Header>,
    /// Fields to add to each body: a JSON object, or a file of it. A null removes one of ours
    #[arg(long, value_name = "JSON")]
    pub extra_body: Option<Json>,
    /// Ask for whole replies instead of streams
    #[arg(long)]
    pub no_stream: bool,
    /// The field that carries the output limit [default: max_tokens, or what the server accepts]
    #[arg(long, value_name = "NAME")]
    pub length_field: Option<String>,
    /// Send no field outside the API's standard, so no ignore_eos: the model may stop early
    #[arg(long)]
    pub no_vendor_fields: bool,
    /// Count a reply with fewer tokens than asked as failed
    #[arg(long)]
    pub fail_short: bool,
    /// An objective, judged from the due time: ttft.p99=200ms (also tpot, itl, e2e) or error_rate=1%. May be repeated
    #[arg(long, value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Objective>")]
    pub slo: Vec<Objective>,
}

fn api_names() -> Vec<String> {
    Api::VARIANTS.iter().map(Api::to_string).collect()
}

/// How much load, and for how long
#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct Load {
    /// Open loop: requests per second, or inf for all at once. Several are stages
    #[arg(long, value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<Rate>")]
    pub rate: Vec<Rate>,
    /// Gaps between arrivals: poisson, even, mt19937:SEED or gamma:K, where K below 1 is burstier [default: poisson]
    #[arg(long)]
    pub arrival: Option<Arrival>,
    /// Move the rate in a straight line to this one over the duration
    #[arg(long, value_name = "RATE")]
    pub ramp_to: Option<Rate>,
    /// Send this many requests at each arrival, at the same mean rate
    #[arg(long, value_name = "N")]
    pub burst: Option<u32>,
    /// Hold requests back while this many are in flight. The wait counts from the due time
    #[arg(long, value_name = "N")]
    pub max_in_flight: Option<u32>,
    /// Closed loop: users, each with one request in flight. Several are stages
    #[arg(long, value_name = "N", value_delimiter = ',')]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<u32>")]
    pub concurrency: Vec<u32>,
    /// Spread the users' first requests over this time
    #[arg(long, value_name = "TIME")]
    pub stagger: Option<Nanos>,
    /// How long each stage sends [default: 30s, unless --requests, a dataset or a trace sets the end]
    #[arg(long, value_name = "TIME")]
    pub duration: Option<Nanos>,
    /// How many requests each stage sends
    #[arg(long, value_name = "N")]
    pub requests: Option<u64>,
    /// Unmeasured load before each stage
    #[arg(long, value_name = "TIME")]
    pub warmup: Option<Nanos>,
    /// Unmeasured load after each stage, so that its last requests meet a busy server
    #[arg(long, value_name = "TIME")]
    pub cooldown: Option<Nanos>,
    /// Cancel what is still in flight this long after a stage stops sending [default: wait for it]
    #[arg(long, value_name = "TIME")]
    pub drain: Option<Nanos>,
    /// Run the stages this many times over, each time with fresh prompts, to see how much the results vary
    #[arg(long, value_name = "N")]
    pub repeat: Option<u16>,
}

#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Replay {
    /// Arrival times and lengths to replay: Mooncake, Azure or BurstGPT, by path or as hf://datasets/OWNER/NAME/FILE
    #[arg(long, value_name = "FILE")]
    pub trace: Option<String>,
    /// Replay this many times faster [default: 1]
    #[arg(long, value_name = "X")]
    #[serde(deserialize_with = "finite")]
    pub speed: Option<f64>,
    /// Start this long after the trace's first row
    #[arg(long, value_name = "TIME")]
    pub trace_from: Option<Nanos>,
    /// End this long after the trace's first row
    #[arg(long, value_name = "TIME")]
    pub trace_until: Option<Nanos>,
    /// Tokens that each hash id stands for [default: 512]
    #[arg(long, value_name = "N")]
    pub trace_block_tokens: Option<u32>,
    /// The unit of the trace's numeric times, as in 1s or 1ms [default: the format's]
    #[arg(long, value_name = "TIME")]
    pub trace_time_unit: Option<Nanos>,
}

#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gates {
    /// The verdict is server_failed if a greater share of a stage's requests fails [default: 10%]
    #[arg(long, value_name = "SHARE")]
    pub max_error_rate: Option<Share>,
    /// End the run once this many requests of a stage have failed
    #[arg(long, value_name = "N")]
    pub stop_errors: Option<u64>,
    /// End the run once a greater share of a stage's requests has failed, judged from the 20th on
    #[arg(long, value_name = "SHARE")]
    pub stop_error_rate: Option<Share>,
    /// End the run once the server's queue keeps growing
    #[arg(long)]
    pub stop_saturated: bool,
    /// Exit with 4 if the verdict is client_limited
    #[arg(long)]
    pub strict: bool,
}

#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Watch {
    /// A /metrics page of a server or a DCGM exporter. May be repeated [default: /metrics at each --url]
    #[arg(long, value_name = "URL")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub metrics_url: Vec<String>,
    /// A Prometheus server to query for the same metrics
    #[arg(long, value_name = "URL")]
    pub prometheus_url: Option<String>,
    /// Label matchers that pick this server's series there, as in 'namespace="llm"'
    #[arg(long, value_name = "MATCHERS")]
    pub prometheus_selector: Option<String>,
    /// Do not look for /metrics at each --url
    #[arg(long)]
    pub no_metrics: bool,
    /// The time between two readings [default: 1s]
    #[arg(long, value_name = "TIME")]
    pub metrics_interval: Option<Nanos>,
    /// Serve loadstone's own live figures to Prometheus on this address
    #[arg(long, value_name = "IP:PORT")]
    pub serve_metrics: Option<SocketAddr>,
}

#[derive(Clone, Default, Args, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Client {
    /// The model's tokenizer.json: the file, its folder, or a Hugging Face id [default: built-in common words]
    #[arg(long, value_name = "DIR|FILE|HUB_ID")]
    pub tokenizer: Option<String>,
    /// Replays the prompts and arrival times of an earlier run [default: fresh, and recorded]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Workers, each on a core of its own [default: as the load needs]
    #[arg(long, value_name = "N")]
    pub cores: Option<u32>,
    /// How to wait on sockets [default: auto, which is uring where the kernel allows it]
    #[arg(long)]
    pub driver: Option<DriverChoice>,
    /// Send only this part of the load, counting from 0
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Begin the load at this moment
    #[arg(long, value_name = "RFC3339")]
    #[schemars(with = "Option<String>")]
    pub start_at: Option<jiff::Timestamp>,
    /// The result folder [default: a new one in ./loadstone-results]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Keep each reply's text in replies.jsonl
    #[arg(long)]
    pub save_replies: bool,
    /// Keep each token's time in token-times.jsonl
    #[arg(long)]
    pub save_token_times: bool,
}
