//! Native functions, which the manual calls facts: Rust functions with typed signatures that rules call by name.

use std::borrow::Cow;
use std::sync::Arc;

use lanefold_ir::text::commas;
use smallvec::SmallVec;
use strum::Display;

use crate::runtime::Arguments;
use crate::{FromRuleValue, Kind, MatchContext, RuleType, RuleValue};

/// How much of the program a native function reads. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Reach {
    /// Types, attributes and operand kinds: all that a target may query.
    Shape,
    /// Also the values of constant operands: all that a lowering may query.
    Constants,
    /// The uses and the identity of the matched values. A rule that queries them runs greedily.
    Context,
    /// Any op of the function, so that any rewrite may change the result. The greedy driver iterates to a fixed point.
    Function,
    /// The other functions and the globals of the module. A stage with such a rule runs on the whole module.
    Module,
}

type NativeResult = Result<RuleValue, String>;
type TypedFunction = fn(&MatchContext, &Arguments) -> NativeResult;
type UntypedFunction = dyn Fn(&MatchContext, &[RuleValue]) -> NativeResult + Send + Sync;

#[derive(Clone)]
enum Implementation {
    Typed(TypedFunction),
    Untyped(Arc<UntypedFunction>),
}

/// A parameter of a native function.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) get_type: fn() -> RuleType,
    /// Whether it takes all the remaining arguments.
    pub(crate) is_variadic: bool,
}

impl Parameter {
    /// The parameter `name`, of the Rust type `T`.
    pub const fn new<T: FromRuleValue>(name: &'static str) -> Parameter {
        Parameter { name, get_type: T::get_parameter_type, is_variadic: T::IS_VARIADIC }
    }
}

/// A Rust function that rules can call by name. [`native_functions!`](crate::native_functions) declares typed ones.
#[derive(Clone)]
pub struct Fact {
    /// Its name.
    pub name: &'static str,
    /// What it returns.
    pub about: &'static str,
    /// How much it reads.
    pub reach: Reach,
    pub(crate) parameters: Cow<'static, [Parameter]>,
    pub(crate) get_result_type: fn() -> RuleType,
    implementation: Implementation,
}

impl Fact {
    /// An untyped fact: its arguments and its result are checked only when a rule is applied. `params` has the parameter
    /// names, with commas between them; a last one that ends in `..` takes any number. An error is reported at the call.
    pub fn new(
        name: &'static str,
        params: &'static str,
        about: &'static str,
        reach: Reach,
        compute: impl Fn(&MatchContext, &[RuleValue]) -> NativeResult + Send + Sync + 'static,
    ) -> Fact {
        let parse_parameter = |text: &'static str| Parameter {
            is_variadic: text.ends_with(".."),
            ..Parameter::new::<RuleValue>(text.trim().trim_end_matches('.'))
        };
        Fact {
            name,
            about,
            reach,
            parameters: params.split_terminator(',').map(parse_parameter).collect(),
            get_result_type: || Kind::Any.into(),
            implementation: Implementation::Untyped(Arc::new(compute)),
        }
    }

    #[doc(hidden)]
    pub fn from_typed_parts(
        name: &'static str,
        about: &'static str,
        reach: Reach,
        parameters: &'static [Parameter],
        get_result_type: fn() -> RuleType,
        function: TypedFunction,
    ) -> Fact {
        let (name, about) = (name.strip_prefix("r#").unwrap_or(name), about.trim_start());
        Fact {
            name,
            about,
            reach,
            parameters: parameters.into(),
            get_result_type,
            implementation: Implementation::Typed(function),
        }
    }

    pub(crate) fn is_untyped(&self) -> bool {
        matches!(self.implementation, Implementation::Untyped(_))
    }

    /// The parameter that receives the argument at `index`.
    pub(crate) fn get_parameter(&self, index: usize) -> Option<&Parameter> {
        self.parameters.get(index).or_else(|| self.parameters.last().filter(|last| last.is_variadic))
    }

    pub(crate) fn accepts_argument_count(&self, count: usize) -> bool {
        match self.parameters.last() {
            Some(last) if last.is_variadic => count + 1 >= self.parameters.len(),
            _ => count == self.parameters.len(),
        }
    }

    /// Its parameter names, with commas between them.
    pub fn format_parameter_names(&self) -> String {
        commas(self.parameters.iter().map(|it| format!("{}{}", it.name, if it.is_variadic { ".." } else { "" })))
    }

    /// `(Type, ..) -> Type`.
    pub fn format_type(&self) -> String {
        format!("({}) -> {}", commas(self.parameters.iter().map(|it| (it.get_type)())), (self.get_result_type)())
    }

    /// `name(parameter: Type, ..) -> Type`.
    pub fn format_signature(&self) -> String {
        let format_parameter =
            |it: &Parameter| format!("{}{}: {}", it.name, if it.is_variadic { ".." } else { "" }, (it.get_type)());
        format!(
            "{}({}) -> {}",
            self.name,
            commas(self.parameters.iter().map(format_parameter)),
            (self.get_result_type)()
        )
    }

    /// The number of `arguments` must be one that it accepts.
    #[inline(always)]
    pub(crate) fn call(&self, context: &MatchContext, arguments: &Arguments) -> NativeResult {
        match &self.implementation {
            Implementation::Typed(function) => function(context, arguments),
            Implementation::Untyped(function) => call_untyped(&**function, context, arguments),
        }
    }
}

#[inline(never)]
fn call_untyped(function: &UntypedFunction, context: &MatchContext, arguments: &Arguments) -> NativeResult {
    function(context, &(0..arguments.len()).map(|index| arguments.get(index).clone()).collect::<SmallVec<_, 4>>())
}

/// Declares an array of typed [`Fact`]s of one [`Reach`]. The doc comment of each becomes its description, and its body may
/// use `?` on a `Result<_, String>`.
///
/// ```
/// use lanefold_lang::{Reach, TypeOf, native_functions};
///
/// let [fact] = native_functions!(Reach::Shape, |context| {
///     /// whether it has at most `limit` bits
///     fn fits(t: TypeOf, limit: u64) -> bool { context.layout().bits(t.0).is_some_and(|bits| bits <= limit) }
/// });
/// assert_eq!(fact.format_signature(), "fits(t: Type | Value, limit: Int) -> Bool");
/// ```
#[macro_export]
macro_rules! native_functions {
    ($reach:expr, |$context:ident| {
        $($(#[doc = $about:literal])+ fn $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty $body:block)*
    }) => {
        [$($crate::Fact::from_typed_parts(
            stringify!($name),
            concat!($($about),+),
            $reach,
            const { &[$($crate::Parameter::new::<$ty>(stringify!($parameter))),*] },
            <$result as $crate::IntoRuleValue>::get_rule_type,
            |$context, _arguments| {
                let (_, mut _indices) = ($context, 0usize..);
                $(let $parameter: $ty =
                    $crate::FromRuleValue::extract(_arguments, _indices.next().unwrap_or(0), $context.function())?;)*
                let result: $result = $body;
                Ok($crate::IntoRuleValue::into_rule_value(result))
            },
        )),*]
    };
}
