//! Crates that parse, format, compute and compress.

use std::hint::black_box;
use std::io::Read;

use base64::prelude::*;
use serde_json::{json, Value};

use crate::text;

crate::samples! {
    "serde_json" => serde_json::from_str::<Value>(&json!({"a": [1.5e300, null, "é\n"]}).to_string())?,
    "regex" => regex::Regex::new(r"(?i)(\d+)7, GRÖ\w+ 1\d\n")?.find_iter(&text()).collect::<Vec<_>>(),
    "libm" => [libm::sin, libm::exp, libm::tgamma, |x| libm::fma(x, x, 0.1)].map(|f| f(black_box(2.5))),
    "base64" => BASE64_STANDARD.decode(BASE64_STANDARD.encode(text()))? == text().as_bytes(),
    "indexmap" => indexmap::IndexSet::<_>::from_iter(text().chars()),
    "num-bigint" => num_bigint::BigUint::from(3_u8).pow(500).sqrt(),
    "url" => url::Url::parse("https://größe.example/a/../b?c=d e")?.to_string(),
    "rusqlite" => {
        let database = rusqlite::Connection::open_in_memory()?;
        database.execute_batch("CREATE TABLE t(x); INSERT INTO t VALUES (1), (2), (random() * 0)")?;
        database.query_row("SELECT sum(x) || (date() > '2020') FROM t", [], |row| row.get::<_, String>(0))?
    },
    "flate2" => {
        let text = text();
        let packed = flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::best());
        let mut unpacker = flate2::read::GzDecoder::new(packed);
        (unpacker.read_to_end(&mut Vec::new())?, unpacker.get_ref().get_ref().len())
    },
    "zstd" => {
        let packed = zstd::encode_all(text().as_bytes(), 9)?;
        (packed.len(), zstd::decode_all(&packed[..])? == text().as_bytes())
    },
    "anyhow" => anyhow::anyhow!("inner").context("outer").chain().map(ToString::to_string).collect::<Vec<_>>(),
}
