//! Generated pictures and sound, different in every request at the cost of a copy.
//!
//! Each is encoded once. A request then alters a few bytes near the start: a JPEG's quantisation table,
//! which changes pixels all over the picture, or a WAV file's first samples. So a cache misses whether it
//! hashes the file or what it decodes to.

use std::f32::consts::TAU;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use loadstone_plan::{Frames, Nanos};
use loadstone_protocol::Api;
use loadstone_protocol::request::MediaKind;
use rand::RngExt;

use crate::random::Key;

/// Each takes two bits of a request's key.
const VARIED_BYTES: usize = 32;
const SAMPLE_RATE: u32 = 16_000;

pub(crate) struct Media {
    kind: MediaKind,
    /// The file's start, up to a multiple of three bytes so that its base64 joins the rest.
    head: Vec<u8>,
    varied_at: usize,
    encoded_tail: String,
}

impl Media {
    pub fn picture(kind: MediaKind, Frames { width, height, .. }: Frames) -> anyhow::Result<Media> {
        // Gradients with grain compress about as well as a photograph.
        let mut rng = Key(0).rng();
        let mut pixels = Vec::with_capacity(usize::from(width) * usize::from(height) * 3);
        for (x, y) in (0..u32::from(height)).flat_map(|y| (0..u32::from(width)).map(move |x| (x, y))) {
            let grain = rng.random_range(0..40);
            let shades = [x * 200 / u32::from(width), y * 200 / u32::from(height), (x ^ y) % 200];
            pixels.extend(shades.map(|shade| (shade + grain) as u8));
        }
        let mut file = Vec::new();
        jpeg_encoder::Encoder::new(&mut file, 75).encode(&pixels, width, height, jpeg_encoder::ColorType::Rgb)?;
        let table = file.windows(2).position(|marker| marker == [0xFF, 0xDB]).context("the JPEG has no table")?;
        // The marker, the segment's length and the table's number come before its entries.
        Ok(Media::new(kind, file, table + 5))
    }

    pub fn sound(length: Nanos) -> anyhow::Result<Media> {
        let format = hound::SampleFormat::Int;
        let spec = hound::WavSpec { channels: 1, sample_rate: SAMPLE_RATE, bits_per_sample: 16, sample_format: format };
        let samples = (length.as_secs() * f64::from(SAMPLE_RATE)) as u32;
        let mut file = std::io::Cursor::new(Vec::new());
        let mut writer = hound::WavWriter::new(&mut file, spec)?;
        for sample in 0..samples {
            let turns = 220.0 * (sample % SAMPLE_RATE) as f32 / SAMPLE_RATE as f32;
            writer.write_sample(((turns * TAU).sin() * 8000.0) as i16)?;
        }
        writer.finalize()?;
        let header = file.get_ref().len() - 2 * samples as usize;
        Ok(Media::new(MediaKind::Audio, file.into_inner(), header))
    }

    fn new(kind: MediaKind, mut file: Vec<u8>, varied_at: usize) -> Media {
        let tail = file.split_off((varied_at + VARIED_BYTES).next_multiple_of(3));
        Media { kind, head: file, varied_at, encoded_tail: BASE64_STANDARD.encode(tail) }
    }

    /// Appends `count` of these as parts of a message; the frames of a video make one part.
    pub fn write(&self, out: &mut Vec<u8>, api: Api, key: Key, count: u32) {
        let Some((before, after)) = self.kind.frame(api).filter(|_| count > 0) else { return };
        let between = if self.kind == MediaKind::Video { [",", ""] } else { [after, before] };
        for index in 0..count {
            let (mut head, bits) = (self.head.clone(), key.child(index).0);
            for (place, byte) in head[self.varied_at..][..VARIED_BYTES].iter_mut().enumerate() {
                *byte = byte.wrapping_add((bits >> (2 * place)) as u8 & 3);
            }
            let [first, second] = if index == 0 { [before, ""] } else { between };
            for part in [first, second, &BASE64_STANDARD.encode(head), &self.encoded_tail] {
                out.extend_from_slice(part.as_bytes());
            }
        }
        out.extend_from_slice(after.as_bytes());
    }
}
