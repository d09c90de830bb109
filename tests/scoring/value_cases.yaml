# Model-written cases. Each has a question, its reference, and answers of up to four kinds:
# the same answer, right, wrong, and unsure (for a person to judge).
- question: "What is 3 times 4?"
  reference: "12"
  same: ["12.0", "+12", "12."]
  right: ["twelve", "It is 12", "3 x 4 = 12", "a dozen", "12, not 7"]
  wrong: ["21", "-12", "1.2", "120", "3 x 4 = 14", "not 12", "thirteen", "7, not 12"]
  unsure: ["12 or 13", "6 * 2"]
- question: "What is the probability of two heads?"
  reference: "0.25"
  same: [".25", "0.250"]
  right: ["1/4", "25%", "0,25", "one quarter"]
  wrong: ["0.5", "1/3", "2.5%", "25"]
  unsure: ["0.251"]
- question: "What share of the offspring is tall?"
  reference: "75%"
  same: ["75 %", "75.0%", "75 percent"]
  right: ["0.75", "3/4", "75"]
  wrong: ["25%", "7.5%"]
- question: "How far did it go?"
  reference: "1,500 m"
  same: ["1500 m", "1500m", "1500 metres"]
  right: ["1.5 km", "1500", "d = 1500 m"]
  wrong: ["1500 km", "1500 s", "150 m", "1500 m/s", "1500 m^2"]
- question: "What is its acceleration?"
  reference: "9.8 m/s^2"
  same: ["9.80 m/s²", "9.8 m s^-2", "9.8 meters per second squared", "9.8 ms-2"]
  right: ["a = 9.8 m/s2"]
  wrong: ["9.8 m/s", "-9.8 m/s^2", "98 m/s^2", "8.9 m/s^2"]
  unsure: ["9.81 m/s^2"]
- question: "What power does it draw?"
  reference: "5 mW"
  same: ["5mW"]
  right: ["0.005 W"]
  wrong: ["5 MW", "5 W", "5 mJ"]
- question: "What is the speed of light?"
  reference: "3 x 10^8 m/s"
  same: ["3e8 m/s", "3×10⁸ m/s", "300,000,000 m/s"]
  right: ["300000 km/s"]
  wrong: ["3 x 10^6 m/s", "3e-8 m/s"]
  unsure: ["2.998e8 m/s"]
- question: "At what temperature does water boil?"
  reference: "100 °C"
  same: ["100°C", "100 degrees Celsius"]
  right: ["100 degrees"]
  wrong: ["100 °F", "0 °C"]
  unsure: ["373 K"]
- question: "What is the profit?"
  reference: "$4,500"
  same: ["$4500", "$4,500.00"]
  right: ["4500", "4.5k", "4 500 dollars"]
  wrong: ["$450", "-$4,500"]
- question: "When was the Magna Carta sealed?"
  reference: "King John signed it in 1215."
  right: ["1215", "in 1215", "twelve fifteen"]
  wrong: ["1251", "King John signed it in 1216.", "before 1215"]
- question: "When did Caesar die?"
  reference: "44 BC"
  same: ["44 BCE"]
  right: ["in 44 BC"]
  wrong: ["44 AD", "45 BC"]
- question: "Solve x^2 - x - 6 = 0."
  reference: "x = 3 or x = -2"
  same: ["x=3 or x=-2"]
  right: ["x = -2 or x = 3", "3 and -2", "-2, 3"]
  wrong: ["x = 4 or x = 5"]
  unsure: ["x = 3", "x = -3 or x = -2"]
- question: "Solve the pair of equations."
  reference: "x = 2, y = 5"
  same: ["x=2,y=5"]
  right: ["y = 5 and x = 2"]
  wrong: ["x = 1, y = 7", "x = 5, y = 2"]
- question: "Where is the vertex?"
  reference: "(2, -5)"
  same: ["(2,-5)"]
  right: ["at (2, -5)"]
  wrong: ["(3, 4)", "(-5, 2)", "(2, 5)"]
  unsure: ["-5 and 2"]
- question: "Give 2/3 to two decimal places."
  reference: "0.67"
  right: ["It is 0.67"]
  wrong: ["0.76"]
  unsure: ["0.670", "0.667", "67%"]
- question: "What does print(10 / 2) show?"
  reference: "5.0"
  wrong: ["2.0"]
  unsure: ["5", "five"]
- question: "Write three quarters as a decimal."
  reference: "0.75"
  wrong: ["0.34"]
  unsure: ["3/4"]
- question: "Name a prime number."
  reference: "7"
  right: ["seven"]
  unsure: ["11"]
- question: "Expand (x + 1)^2."
  reference: "x^2 + 2x + 1"
  same: ["x^2+2x+1", "x² + 2x + 1"]
  right: ["1 + 2x + x^2", "x**2 + 2*x + 1", "y = x^2+2x+1"]
  wrong: ["x^2 - 2x + 1", "x^2 + 2x + 2", "x^3 + 2x + 1"]
  unsure: ["(x+1)(x+1)"]
- question: "Solve the inequality."
  reference: "x > 4"
  same: ["x>4"]
  right: ["so x > 4"]
  wrong: ["x < 4", "x >= 4", "x > -4", "x > 5"]
  unsure: ["4 < x"]
- question: "State Newton's second law."
  reference: "F = ma"
  same: ["F=ma"]
  right: ["ma = F", "It is F = ma"]
  wrong: ["F = m/a", "F = mv"]
  unsure: ["force is mass times acceleration"]
- question: "Integrate sin x."
  reference: "-cos x + C"
  right: ["-cos(x) + C", "C - cos x"]
  wrong: ["cos x + C"]
  unsure: ["minus cos x plus C"]
- question: "How long does merge sort take?"
  reference: "O(n log n)"
  same: ["O( n log n )"]
  right: ["It takes O(n log n) time"]
  wrong: ["O(log n)", "O(n^2)"]
- question: "Take the first three items of xs."
  reference: "xs[:3]"
  same: ["xs[ :3 ]"]
  right: ["use xs[:3]", "`xs[:3]`"]
  wrong: ["xs[3:]", "xs[:2]", "xs[3]"]
- question: "Test whether n is even."
  reference: "n % 2 == 0"
  same: ["n%2==0"]
  wrong: ["n % 2 == 1", "n % 2 != 0", "n / 2 == 0"]
  unsure: ["not (n & 1)"]
- question: "Declare a list of strings."
  reference: "List<String>"
  wrong: ["List<Integer>"]
- question: "List all files in long form."
  reference: "ls -l"
  wrong: ["ls -a"]
- question: "Give the formula of sulfuric acid."
  reference: "H2SO4"
  same: ["H₂SO₄", "H<sub>2</sub>SO<sub>4</sub>"]
  right: ["It is H2SO4"]
  wrong: ["H2SO3", "HCl", "not H2SO4"]
  unsure: ["h2so4"]
- question: "Give the symbol of tin."
  reference: "Sn"
  right: ["Its symbol is Sn"]
  wrong: ["SN", "Ti"]
  unsure: ["sn"]
- question: "What is the carrier's genotype?"
  reference: "Bb"
  wrong: ["BB"]
  unsure: ["bb"]
- question: "Which option is right?"
  reference: "C"
  right: ["I think C"]
  wrong: ["A", "D"]
- question: "What do plants give off?"
  reference: "oxygen"
  wrong: ["not oxygen", "It isn't oxygen."]
- question: "Why does it float?"
  reference: "Ice floats because it is less dense than water."
  wrong: ["Ice doesn't float because it is less dense than water.", "Ice floats because it is not less dense than water"]
- question: "Describe the result of meiosis."
  reference: "It makes four haploid cells that differ genetically from the parent."
  wrong: ["It makes two haploid cells that differ genetically from the parent."]
- question: "What is the router's address?"
  reference: "192.168.1.10"
  wrong: ["192.168.1.1", "192.168.0.10"]
- question: "What is the ratio of the phenotypes?"
  reference: "3:1"
  same: ["3 : 1"]
  right: ["3 to 1"]
  wrong: ["1:3", "1:1"]
- question: "What is the pH of the solution?"
  reference: "The pH is 3, so it is acidic."
  right: ["pH 3, acidic"]
  wrong: ["The pH is 11, so it is acidic.", "The pH is 3, so it is not acidic."]
- question: "Summarise the data."
  reference: "The mean is 4.5 and the median is 4."
  right: ["mean 4.5, median 4"]
  wrong: ["The mean is 4 and the median is 4.5."]
- question: "Write a query for all rows of t."
  reference: "SELECT * FROM t;"
  wrong: ["SELECT * FROM u;"]
  unsure: ["select * from t"]
- question: "What does a catalyst do?"
  reference: "It makes the reaction faster by lowering the activation energy."
  wrong: ["It makes the reaction slower by lowering the activation energy."]
- question: "Is the empty list truthy?"
  reference: "False"
  wrong: ["True"]
