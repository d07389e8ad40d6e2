//! A BERT-style sentence model in a folder, laid out as on Hugging Face.

use std::error::Error;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rten::{ModelOptions, NodeId, RunOptions, ThreadPool, Value, op_registry};

use super::tokenizer::Tokenizer;
use crate::config::read_text;
use crate::embeddings::hub::file_digest;

const TOKENIZER: &str = "tokenizer.json";
const POOLING: &str = "1_Pooling/config.json";
/// The first of these that exists is used.
const WEIGHTS: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

pub struct Model {
    graph: rten::Model,
    tokenizer: Tokenizer,
    output: NodeId,
    /// Whether the first token's vector stands for the text. Otherwise the mean of all tokens' does.
    pools_first: bool,
    /// Changes with anything that changes its vectors.
    pub(super) identity: String,
}

impl Model {
    /// The files that a model in `folder` is loaded from. They may not exist.
    pub(in crate::embeddings) fn files(folder: &Path) -> [PathBuf; 3] {
        let weights = WEIGHTS.into_iter().find(|name| folder.join(name).is_file()).unwrap_or(WEIGHTS[0]);
        [weights, TOKENIZER, POOLING].map(|name| folder.join(name))
    }

    /// Blocks. The error names the file at fault.
    pub fn load(folder: &Path) -> Result<Self, String> {
        let [weights, vocabulary, pooling] = Self::files(folder);
        if !folder.is_dir() {
            return Err("there is no such folder".to_owned());
        }
        if !weights.is_file() {
            return Err(format!("the folder has none of {}", WEIGHTS.join(", ")));
        }
        let blame = |path: &Path, why: &dyn Display| {
            format!("{}: {:.300}", path.strip_prefix(folder).unwrap_or(path).display(), why.to_string())
        };
        let read = |path| read_text(path).map_err(|error| blame(path, &error));
        let digest = |path| file_digest(path).map_err(|error| blame(path, &error));

        let tokenizer = Tokenizer::from_json(&read(&vocabulary)?).map_err(|why| blame(&vocabulary, &why))?;
        let pools_first = pooling.exists() && {
            let modes: serde_json::Value =
                serde_json::from_str(&read(&pooling)?).map_err(|error| blame(&pooling, &error))?;
            modes["pooling_mode_cls_token"] == true
        };
        let identity = format!("{} {} {pools_first}", digest(&weights)?, digest(&vocabulary)?);
        let graph = options().load_file(&weights).map_err(|error| blame(&weights, &error))?;
        let output = *graph.output_ids().first().ok_or_else(|| blame(&weights, &"it has no output"))?;
        Ok(Self { graph, tokenizer, output, pools_first, identity })
    }

    /// Blocks. With no `threads` it uses every core.
    ///
    /// Texts are never batched: a quantized model scales a batch as a whole, so a tool's vector would depend on
    /// its neighbours.
    pub fn embed(&self, threads: Option<Arc<ThreadPool>>, text: &str) -> Result<Vec<f32>, String> {
        self.run(RunOptions::default().with_thread_pool(threads), text).map_err(|error| error.to_string())
    }

    fn run(&self, options: RunOptions, text: &str) -> Result<Vec<f32>, Box<dyn Error>> {
        let tokens: Vec<i32> = self.tokenizer.encode(text)?.into_iter().map(u32::cast_signed).collect();
        let count = tokens.len();
        let mut inputs = Vec::new();
        for (name, values) in
            [("input_ids", tokens), ("attention_mask", vec![1; count]), ("token_type_ids", vec![0; count])]
        {
            if let Some(input) = self.graph.find_node(name) {
                inputs.push((input, Value::from_shape([1, count], values)?.into()));
            }
        }
        let [states] = self.graph.run_n(inputs, [self.output], Some(options))?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        // A sum points the same way as a mean.
        let mut sum = vec![0.0; width];
        for state in states.chunks(width.max(1)).take(if self.pools_first { 1 } else { count }) {
            sum.iter_mut().zip(state).for_each(|(total, value)| *total += value);
        }
        Ok(sum)
    }
}

/// Only the operators that exports of such models use, so that the linker can drop the others.
#[rustfmt::skip]
fn options() -> ModelOptions {
    ModelOptions::with_ops(op_registry!(
        Abs, Add, And, Cast, Clip, Concat, ConstantOfShape, CumSum, DequantizeLinear, Div, DynamicQuantizeLinear,
        Equal, Erf, Expand, Flatten, Gather, GatherElements, GatherND, Gelu, Gemm, Greater, GreaterOrEqual,
        Identity, IsNaN, LayerNormalization, Less, Log, MatMul, MatMulInteger, Max, Min, Mul, Neg, Not, Pow,
        QuantizeLinear, Range, ReduceL2, ReduceMean, ReduceSum, Relu, Reshape, Shape, Slice, Softmax, Split, Sqrt,
        Squeeze, Sub, Tanh, Transpose, Unsqueeze, Where
    ))
}
