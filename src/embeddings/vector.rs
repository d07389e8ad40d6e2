//! A direction in a model's space, at one byte for each dimension.

/// More than any model has, and few enough that a dot product fits an `i32`.
pub(super) const MAX_DIMENSIONS: usize = 16_384;

#[derive(Debug, Clone, PartialEq)]
pub struct Vector {
    values: Box<[i8]>,
    /// One over the length of `values`, or zero if they are all zero.
    scale: f32,
}

/// A tool's cosine with a query, and its mean cosine with all the tools that are searched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cosine {
    pub query: f32,
    pub average: f32,
}

impl Vector {
    /// The direction of the weighted sum of `parts`, each scaled to length 1 first.
    ///
    /// `None` unless the parts are finite and have one number of dimensions, from 1 to the most allowed.
    pub fn blend(parts: impl IntoIterator<Item = (Vec<f32>, f32)>) -> Option<Self> {
        let mut parts = parts.into_iter().peekable();
        let mut sum = vec![0.0; parts.peek()?.0.len()];
        for (part, weight) in parts {
            let length = part.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>().sqrt();
            if part.len() != sum.len() || !length.is_finite() {
                return None;
            }
            let share = if length > 0.0 { f64::from(weight) / length } else { 0.0 };
            sum.iter_mut().zip(part).for_each(|(total, value)| *total += share * f64::from(value));
        }
        let largest = sum.iter().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        Self::new(sum.iter().map(|value| (value / largest * 127.0).round() as i8).collect())
    }

    pub(super) fn new(values: Box<[i8]>) -> Option<Self> {
        (1..=MAX_DIMENSIONS).contains(&values.len()).then(|| {
            let square = dot(&values, &values);
            Self { scale: if square > 0 { (square as f32).sqrt().recip() } else { 0.0 }, values }
        })
    }

    /// `None` if the two have different numbers of dimensions.
    fn cosine(&self, other: &Self) -> Option<f32> {
        (self.dimensions() == other.dimensions())
            .then(|| dot(&self.values, &other.values) as f32 * self.scale * other.scale)
    }

    /// Compares this query with each of `tools` that has a vector of the same kind.
    pub fn cosines(&self, tools: &[Option<&Self>]) -> Vec<Option<Cosine>> {
        let (mut sum, mut count) = (vec![0.0; self.dimensions()], 0.0);
        for tool in tools.iter().flatten().filter(|tool| tool.dimensions() == self.dimensions()) {
            sum.iter_mut()
                .zip(&tool.values)
                .for_each(|(total, value)| *total += tool.scale * f32::from(*value));
            count += 1.0;
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt() / count;
        let centre = Self::blend([(sum, 1.0)]);
        let compare = |tool: &Self| {
            Some(Cosine { query: self.cosine(tool)?, average: length * centre.as_ref()?.cosine(tool)? })
        };
        tools.iter().map(|tool| compare((*tool)?)).collect()
    }

    pub(super) fn dimensions(&self) -> usize {
        self.values.len()
    }

    pub(super) fn is_zero(&self) -> bool {
        self.scale == 0.0
    }

    pub(super) fn values(&self) -> &[i8] {
        &self.values
    }
}

fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_to_bytes_barely_changes_a_cosine() {
        let mut random = fastrand::Rng::with_seed(1);
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        for _ in 0..200 {
            let a: Vec<f32> = (0..384).map(|_| random.f32() - 0.5).collect();
            let likeness = random.f32() * 4.0 - 2.0;
            let b: Vec<f32> = a.iter().map(|a| 900.0 * (likeness * a + random.f32() - 0.5)).collect();
            let exact = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
            let [a, b] = [a, b].map(|values| Vector::blend([(values, 1.0)]).unwrap());
            assert!((a.cosine(&b).unwrap() - exact).abs() < 0.002);
        }
    }

    #[test]
    fn the_average_is_of_the_tools_that_can_be_compared() {
        let [east, north, other] =
            [vec![1.0, 0.0], vec![0.0, 1.0], vec![1.0]].map(|values| Vector::blend([(values, 1.0)]).unwrap());
        let cosines =
            east.cosines(&[Some(&east), Some(&east), Some(&east), Some(&north), Some(&other), None]);
        let percent = |cosine: Cosine| [cosine.query, cosine.average].map(|share| (share * 100.0).round());
        let cosines: Vec<_> = cosines.into_iter().map(|cosine| cosine.map(percent)).collect();
        assert_eq!(cosines[2..], [Some([100.0, 75.0]), Some([0.0, 25.0]), None, None]);
    }

    #[test]
    fn parts_count_by_their_weight_and_not_by_their_length() {
        let parts = [(vec![0.001, 0.0], 1.0), (vec![0.0, 3e38], 0.5), (vec![0.0, 0.0], 1.0)];
        assert_eq!(Vector::blend(parts).unwrap().values(), [127, 64]);
    }

    #[test]
    fn malformed_parts_make_no_vector() {
        let too_long = vec![1.0; MAX_DIMENSIONS + 1];
        for parts in
            [vec![], vec![vec![]], vec![vec![f32::NAN]], vec![vec![1.0], vec![1.0, 2.0]], vec![too_long]]
        {
            assert_eq!(Vector::blend(parts.into_iter().map(|part| (part, 1.0))), None);
        }
    }
}
