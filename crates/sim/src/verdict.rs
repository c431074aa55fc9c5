/// The error says which promise was broken.
pub type Verdict<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($holds:expr, $($cause:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($cause)*).into());
        }
    };
}
pub(crate) use ensure;
