//! Products of thousands of ratios, which would leave the range of `f64`.

pub(crate) fn bounded_exp(log: f64) -> f64 {
    log.clamp(-200.0, 200.0).exp()
}

/// A product that takes a logarithm only when it nears the ends of `f64`.
#[derive(Clone, Copy)]
pub(crate) struct LogProduct {
    log: f64,
    rest: f64,
}

impl LogProduct {
    pub(crate) fn ln(self) -> f64 {
        self.log + self.rest.ln()
    }
}

impl FromIterator<f64> for LogProduct {
    fn from_iter<I: IntoIterator<Item = f64>>(factors: I) -> Self {
        let mut product = Self {
            log: 0.0,
            rest: 1.0,
        };
        for factor in factors {
            product.rest *= factor;
            if !(1e-200..1e200).contains(&product.rest) {
                product = Self {
                    log: product.ln(),
                    rest: 1.0,
                };
            }
        }
        product
    }
}
