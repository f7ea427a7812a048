//! A service with every kind of type that costs a decoder stack, heap or time.

use std::collections::BTreeMap;

use fastsgx_trusted::service;
use fastsgx_trusted::service::{Context, Responder};
use serde::{Deserialize, Serialize};

pub const MAX_LEN: usize = 4096;

#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Tree {
    #[default]
    Leaf,
    Pair(Box<Tree>, Box<Tree>),
    List(Vec<Tree>),
    Map(BTreeMap<u8, Tree>),
    Boxed(Box<Tree>),
    Named {
        name: String,
        child: Option<Box<Tree>>,
    },
    Scalars(i128, char, f32, bool),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Nothing;

pub type Rows = Vec<Vec<Vec<u64>>>;
pub type Maps = Vec<BTreeMap<u8, String>>;
pub type Empties = (Vec<Vec<()>>, BTreeMap<(), Nothing>, Vec<[Nothing; 4]>);
/// One byte on the wire stands for a whole box.
pub type Boxes = Vec<Box<Option<[u64; 8]>>>;

#[service(max_len = MAX_LEN)]
pub trait Zoo {
    fn add(&self, a: u32, b: u32) -> u32;
    fn tree(&self, tree: Tree) -> Tree;
    fn rows(&self, rows: Rows) -> Rows;
    fn maps(&self, maps: Maps) -> Maps;
    fn empties(&self, empties: Empties) -> Empties;
    fn boxes(&self, boxes: Boxes) -> Boxes;
    fn borrowed(&self, text: &str, bytes: &[u8], words: &[u64]) -> Result<String, Vec<u8>>;
    fn later(&self, context: &mut Context, names: Vec<&str>, responder: Responder<String>);
}

/// Gives back what it gets, so a hostile value is written and dropped too.
pub struct Keeper;

impl Zoo for Keeper {
    fn add(&self, a: u32, b: u32) -> u32 {
        a.wrapping_add(b)
    }

    fn tree(&self, tree: Tree) -> Tree {
        tree
    }

    fn rows(&self, rows: Rows) -> Rows {
        rows
    }

    fn maps(&self, maps: Maps) -> Maps {
        maps
    }

    fn empties(&self, empties: Empties) -> Empties {
        empties
    }

    fn boxes(&self, boxes: Boxes) -> Boxes {
        boxes
    }

    fn borrowed(&self, text: &str, bytes: &[u8], words: &[u64]) -> Result<String, Vec<u8>> {
        words.is_empty().then(|| text.repeat(2)).ok_or_else(|| bytes.to_vec())
    }

    fn later(&self, context: &mut Context, names: Vec<&str>, responder: Responder<String>) {
        if !names.is_empty() {
            responder.reply(context.worker(), &names.concat());
        }
    }
}
